// The calls that map memory, the break, and the stack.
//
// In a gap or an empty reserve, a run maps and protects for real, and all of it is removed after.
// Memory of the snapshot can be zeroed, protected and unmapped, which pages.h can undo.
#pragma once

#include "snapshot/kernel.h"

bool sc_memory_prepare(void);                // before the regions are read
bool sc_memory_take(uintptr_t stack_place);  // after that, and on another stack
long sc_memory_call(const struct sc_call *call);
bool sc_memory_restore(void);
