// The runner: a child that holds a snapshot, and stays from batch to batch.
//
// Each of its runs stands for one forked child, so a harness still takes many inputs in a run. The
// runner records each run and starts the next by itself. It hands the batch back to the server when
// that is over, or when an input needs a fork. A byte on their socket means "your turn".
#pragma once

void sc_become_runner(int channel);  // returns at the start of each run
