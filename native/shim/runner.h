// The runner: a child that holds a snapshot, and stays from batch to batch.
//
// Each of its runs stands for one forked child, so a harness still takes many inputs in a run. The
// runner records each run and starts the next by itself. It hands the batch back to the server when
// that is over, or when an input needs a fork. A byte on their socket means "your turn".
#pragma once

#include <stdbool.h>

void sc_become_runner(int channel, bool skips_prefix);  // returns to run the program
