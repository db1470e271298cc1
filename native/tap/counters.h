// Finds libFuzzer's hit counters: one section in the executable and in each instrumented library.
//
// Each module also announces them with a call, but only the executable's call could be wrapped.
#pragma once

#include "tap/pattern.h"

#define SC_MAX_MODULES 256

struct sc_counters {
  struct sc_region regions[SC_MAX_MODULES];  // in the order of loading
  size_t count;
  unsigned long long changes;  // loads and unloads, at the last search
};

// Searches again only if a library was loaded or unloaded since.
void sc_counters_refresh(struct sc_counters *counters);
