// The calls that read, write and ask about an open descriptor.
#pragma once

#include "snapshot/kernel.h"

long sc_io_call(const struct sc_call *call);
