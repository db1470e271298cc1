// The allocator: one dense arena with redzones and a quarantine.
#pragma once

#include "light/light.h"

enum sc_family { SC_MALLOC, SC_NEW, SC_NEW_ARRAY };

struct sc_block {
  uintptr_t start;  // 0: there is none
  size_t size;
  bool live;
  uintptr_t allocated_by, freed_by;  // return addresses
};

void sc_heap_start(size_t bytes);

// `alignment` is a power of two. Returns NULL, with errno set, where malloc would.
void *sc_allocate(size_t size, size_t alignment, enum sc_family family, bool zeroed,
                  uintptr_t caller);

// `size` is what the caller claims, or 0. Reports a block that must not be freed so.
void sc_release(void *start, size_t size, enum sc_family family, uintptr_t caller);

struct sc_block sc_block_near(uintptr_t address);  // whose bytes or redzones hold it
bool sc_heap_holds(uintptr_t start, size_t size);  // within one live block
