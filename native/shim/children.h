// Runs a batch in children: in the runner where it can, and else in forks.
#pragma once

#include <stdbool.h>

void sc_children_prepare(bool threaded);
bool sc_run_batch(void);  // returns true in a child, and false in the server once the batch is over
