// Stock afl-fuzz's coverage map, as a custom mutator can see it.
#pragma once

#include "tap/afl_host.h"

struct sc_afl_map {
  struct sc_segment segment;
  size_t size;  // of the part in use; 0 until a run has shown it

  struct sc_segment cmplog;
  const uint64_t *witness;  // a word that the last CmpLog run left non-zero
  bool cmplog_possible;     // for the run under way
  uint64_t fruitless_searches;
};

// Call before the first run. Returns false if there is no map.
bool sc_afl_map_open(struct sc_afl_map *map);

// Call around every run. The second returns false if the map is not the fuzzed binary's.
void sc_afl_map_before_run(struct sc_afl_map *map);
bool sc_afl_map_after_run(struct sc_afl_map *map);

// After a crash or timeout, afl-fuzz rewrites the map to 1 for unhit and 128 for hit.
bool sc_afl_map_rewritten(const struct sc_afl_map *map);
