// Takes libc's system calls to the engine by a jump, as a trap costs several times the call itself.
//
// A site that has trapped gets its two bytes of `syscall` replaced with the start of a jump. The
// rest of that jump is whatever bytes follow, which stay as they are for any code that leads there.
// So those bytes decide where it lands, and a landing pad is mapped there if the place is free.
// Nothing depends on a shortcut: a site without one traps as before.
#pragma once

#include "snapshot/kernel.h"

// `answer` gets calls without a context. It may return SC_NOT_MINE, and the call then traps.
void sc_shortcuts_prepare(long (*answer)(const struct sc_call *call));

void sc_shortcuts_allow(bool allowed);  // otherwise they lead to a plain `syscall`
bool sc_is_in_shortcut(void);
bool sc_is_in_libc(uintptr_t address);

void sc_shortcuts_unwind(ucontext_t *context);  // makes a trap look as if at the site itself
void sc_shortcuts_note(uintptr_t after_site);
void sc_shortcuts_make(void);  // for the noted sites, while the run has nothing mapped
