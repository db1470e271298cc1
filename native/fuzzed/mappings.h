// The memory of the server and the runner, which an ordinary fork does not get: a wild write there
// cannot reach it, and it does not count against afl-fuzz's -m.
#pragma once

#include "common/base.h"

void *sc_map_shared(size_t size);  // zeroed, and between two guard pages; NULL if there is none
void sc_keep_from_forks(void *start, size_t size);
void sc_lend_to_forks(bool lends);
