// Checks an access, and reports it if it is bad.
#pragma once

#include "light/report.h"

#define ACCESS(name, start, size, writes) \
  ((struct sc_access){(uintptr_t)(start), size, writes, #name, SC_CALLER})
#define READS(name, start, size) sc_check(ACCESS(name, start, size, false))
#define WRITES(name, start, size) sc_check(ACCESS(name, start, size, true))

void sc_check(struct sc_access access);
