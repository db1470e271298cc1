// Local novelty: the shortest stretch of a pattern's edges that has a value never seen before.
// Most new patterns only combine known stretches, and seldom show a new fault.
//
// It only orders work, so it may err: a long stretch can pass for known, and all of those are
// forgotten when their filter fills.
#pragma once

#include "common/ring.h"

#define SC_NOVELTY_FILTER_BITS (1u << 24)

// One fuzzed binary's history. It starts as zeros, and only the pages for its map are touched.
struct sc_novelty {
  uint64_t filter_used;
  uint8_t filter[SC_NOVELTY_FILTER_BITS / 8];  // a bit for each hash of 64 edges and their place
  uint8_t values[SC_MAX_EDGES / 8][256 / 8];   // for each 8 edges, a bit for each value
};

// Notes a bitmap of `size` bytes, a multiple of 8. Returns 8 or 64 for its shortest new stretch,
// or 0 if it has none. A stretch without any hit is never new.
uint8_t sc_novelty_add(struct sc_novelty *novelty, const uint8_t *bitmap, size_t size);
