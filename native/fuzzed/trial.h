// Compares snapshot and fork on the seeds, as afl-fuzz runs them before its campaign.
#pragma once

#include "fuzzed/state.h"

// Returns whether the request can be answered with `status` and the map as it is. Otherwise the
// map is clear again, and `reason` tells why a snapshot would not do, if that is so.
bool sc_try(int *status, enum sc_reason *reason);
