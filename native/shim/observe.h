// For `request.observe`: tells whether a run reads its input, and which breakpoints it reaches.
#pragma once

#include <signal.h>

#include "common/base.h"

void sc_watch_input(void);     // in the server, once the input is delivered
bool sc_input_was_read(void);  // once the child is gone; also true where that cannot be told

void sc_plant_breakpoints(void);  // in a child
uint32_t sc_breakpoints_reached(void);

// For a handler of SIGTRAP: if the trap is ours, notes it, removes it and rewinds the thread.
bool sc_pass_breakpoint(ucontext_t *context);
