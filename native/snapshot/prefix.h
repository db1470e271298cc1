// Lets the program run for as long as nothing from outside can have reached it.
//
// Up to there all runs are alike, so the snapshot is taken there. Only a few calls do not end this
// prefix: those for the heap, for signals' actions, and for libc's own locale and time zone files.
// The clock and shared memory need no call, so they are protected, and a fault ends it too.
#pragma once

#include "snapshot/kernel.h"

// Returns at once. `at_end` is called in a signal handler, with the process as the program had it,
// and the program goes on each time that it returns. It is told if the prefix left a file open.
// `coverage` is in the one shared segment that the prefix may use. Returns false if it cannot
// start.
bool sc_prefix_start(const void *coverage, void (*at_end)(bool has_open_file));
