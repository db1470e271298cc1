// From a coverage map to a pattern: one bit for each edge, and a hash of those bits.
#pragma once

#include "common/ring.h"
#include "tap/kernel.h"

// A stretch of hit counters. AFL++ has one; libFuzzer has one for each instrumented module.
struct sc_region {
  const uint8_t *counters;
  size_t size;
};

struct sc_pattern {
  const struct sc_kernel *kernel;
  uint64_t *bits;  // each region starts on a word
  size_t words;    // without trailing zeros, so that a map's padding changes nothing
  size_t room;     // words allocated
  uint64_t hash;
  uint32_t edges;
};

// Takes the pattern of `regions`. Under SC_MODE_COUNTS the hash also covers each edge's hit count,
// in AFL++'s buckets. `ignored` masks bits of the first word that are no edges.
// Returns false, with the pattern unspecified, for a map past SC_MAX_EDGES or without memory.
bool sc_pattern_take(struct sc_pattern *pattern, const struct sc_region *regions, size_t count,
                     enum sc_mode mode, uint64_t ignored);

void sc_pattern_free(struct sc_pattern *pattern);
