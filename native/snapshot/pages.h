// Learns which pages a run writes, and puts them back.
//
// All private memory is write-protected. The first write to a page faults, and the page is copied
// and opened. It is then hot: it stays open, and is compared with its copy after each run, until
// runs have long left it alone. So a run costs what it writes, whatever the size of the program.
#pragma once

#include "snapshot/regions.h"

void sc_pages_prepare(int pagemap);
bool sc_pages_pin(uintptr_t start, uintptr_t end);  // keeps them hot, for the kernel to write to
bool sc_pages_protect(void);                        // after the pins

// Returns whether the fault was our doing, and is dealt with.
bool sc_pages_take_fault(uintptr_t address);

// Opens what the kernel or the engine is to write for the program. Returns false if there is no
// room. What the program itself could not write stays closed.
bool sc_pages_open(long address, size_t size);

// Passes a call that fills in `size` bytes at one of its arguments.
static inline long sc_pass_filling(const struct sc_call *call, int index, size_t size) {
  return sc_pages_open(call->arg[index], size) ? sc_pass(call) : SC_REFUSED(SC_FOR_MEMORY);
}

bool sc_pages_clear(struct sc_region *region, uintptr_t start, uintptr_t end);  // to zeroes
bool sc_pages_limit(struct sc_region *region, uintptr_t start, uintptr_t end, int protection);

void sc_pages_wipe(uintptr_t start, uintptr_t end);  // zeroes open pages, cheaply if most are zero
bool sc_pages_restore(void);
