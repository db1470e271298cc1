// Signals' actions, their mask and their stack.
//
// The engine lives on SIGSYS and SIGSEGV, so those are never blocked and keep its handler, whatever
// the program is told. It also takes the other fatal signals while the program has no handler.
#pragma once

#include "snapshot/kernel.h"

void sc_signals_prepare(void);
bool sc_signals_take(sc_handler *engine);  // once the regions are read
long sc_signals_call(const struct sc_call *call);

bool sc_signals_is_fatal(int signal);  // the program has left it its default action
// Calls the program's handler of SIGSEGV from the engine's, unless the kernel would do otherwise.
bool sc_signals_forward(siginfo_t *info, ucontext_t *context);

// With all signals blocked, and on no signal stack. `unblock` follows, when all else is restored.
bool sc_signals_restore(bool may_be_pending);
void sc_signals_unblock(void);
