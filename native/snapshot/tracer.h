// Runs LeakSanitizer's tracer as a coroutine.
//
// To check for leaks, the runtime starts a task that stops every thread with ptrace and reads its
// registers, while the caller yields until that is done. A run has one thread. So the task gets
// that thread when the caller yields, and is shown the caller's registers.
#pragma once

#include "snapshot/kernel.h"

void sc_tracer_prepare(void);
long sc_tracer_call(const struct sc_call *call);
bool sc_tracer_is_running(void);
void sc_tracer_restore(void);
