// The address space as it was at the snapshot, with no part left out.
#pragma once

#include "snapshot/kernel.h"

#define SC_MAX_REGIONS 16384

enum sc_region_kind {
  SC_GAP,        // not mapped
  SC_RESERVE,    // private, inaccessible and empty
  SC_WRITABLE,   // private, so that its writes must be undone
  SC_READ_ONLY,  // private
  SC_STACK,
  SC_HEAP_ROOM,  // for the break to move in
  SC_SHARED,
  SC_PADS,  // of shortcuts.h
};

struct sc_region {
  uintptr_t start, end;
  enum sc_region_kind kind;
  int protection;
  uint64_t inode;  // 0 for anonymous memory
  bool is_vdso;

  // In this run.
  uintptr_t used_start, used_end;  // of a gap or a reserve
  bool is_limited, has_hole;       // by mprotect or munmap, and by the latter
};

bool sc_regions_read(void);                         // after the last sc_own_memory
bool sc_regions_add_pads(uintptr_t page);           // maps it, if it is in a gap; regions then move
struct sc_region *sc_region_of(uintptr_t address);  // the next in memory is the next by address
