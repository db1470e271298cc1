// Timers, and CPU time, which starts at zero for each run as it does in a fork.
#pragma once

#include "snapshot/kernel.h"

void sc_clocks_prepare(void);
void sc_clocks_start(void);
long sc_clocks_call(const struct sc_call *call);
bool sc_clocks_have_timer(void);  // this run has set one
void sc_clocks_restore(void);
