// A set of disjoint ranges in a left-leaning red-black tree (Sedgewick, 2008). Not thread-safe.
#pragma once

#include "light/state.h"

// A holder may move either bound, as long as the range stays apart from the others.
struct sc_range {
  uintptr_t start, end;
  struct sc_range *left, *right;
  enum sc_why why;
  bool red;
};

void sc_ranges_start(void);
struct sc_range *sc_ranges_first(uintptr_t start, uintptr_t end);  // the lowest that overlaps
void sc_ranges_add(uintptr_t start, uintptr_t end, enum sc_why why);
void sc_ranges_remove(uintptr_t start);  // which one of them has; others may move in memory
