#include "tap/pattern.h"

#include <stdlib.h>
#include <string.h>

static size_t words_of(const struct sc_region *region) {
  return sc_round_up(region->size, SC_BLOCK) / SC_BLOCK;
}

static void pack_region(const struct sc_kernel *kernel, const struct sc_region *region,
                        uint64_t *bits) {
  size_t whole = region->size / SC_BLOCK, rest = region->size % SC_BLOCK;
  kernel->pack(region->counters, whole, bits);
  if (rest) {
    uint8_t last[SC_BLOCK] = {0};
    memcpy(last, region->counters + whole * SC_BLOCK, rest);
    kernel->pack(last, 1, bits + whole);
  }
}

// 1, 2, 3, 4-7, 8-15, 16-31, 32-127, 128-255
static uint8_t bucket(uint8_t hits) {
  if (hits < 4) return hits;
  if (hits < 32) return (uint8_t)(33 - __builtin_clz(hits));
  return hits < 128 ? 7 : 8;
}

static uint64_t hash_counts(const struct sc_pattern *pattern, const struct sc_region *regions,
                            size_t count) {
  struct {
    uint64_t hash;
    uint8_t buckets[1024];
  } chain = {.hash = pattern->hash};
  size_t used = 0;
  const uint64_t *word = pattern->bits;
  for (const struct sc_region *region = regions; region < regions + count; region++) {
    for (size_t base = 0; base < region->size; base += SC_BLOCK, word++) {
      for (uint64_t left = *word; left; left &= left - 1) {
        chain.buckets[used++] = bucket(region->counters[base + (size_t)__builtin_ctzll(left)]);
        if (used == sizeof chain.buckets) {
          chain.hash = pattern->kernel->hash(&chain, sizeof chain);
          used = 0;
        }
      }
    }
  }
  return pattern->kernel->hash(&chain, sizeof chain.hash + used);
}

static bool reserve(struct sc_pattern *pattern, size_t words) {
  if (words > SC_MAX_EDGES / SC_BLOCK) return false;
  uint64_t *bits = aligned_alloc(64, sc_round_up(words * sizeof *bits, 64));
  if (!bits) return false;
  free(pattern->bits);
  pattern->bits = bits;
  pattern->room = words;
  if (!pattern->kernel) pattern->kernel = sc_kernel(0);
  return true;
}

bool sc_pattern_take(struct sc_pattern *pattern, const struct sc_region *regions, size_t count,
                     enum sc_mode mode, uint64_t ignored) {
  size_t words = 0, edges = 0;
  for (size_t i = 0; i < count; i++) words += words_of(&regions[i]), edges += regions[i].size;
  if (SC_UNLIKELY(!words || (words > pattern->room && !reserve(pattern, words)))) return false;

  uint64_t *bits = pattern->bits;
  for (size_t i = 0; i < count; bits += words_of(&regions[i++])) {
    pack_region(pattern->kernel, &regions[i], bits);
  }
  pattern->bits[0] &= ~ignored;
  while (words && !pattern->bits[words - 1]) words--;

  pattern->words = words;
  pattern->edges = (uint32_t)edges;
  pattern->hash = pattern->kernel->hash(pattern->bits, words * sizeof *bits);
  if (mode == SC_MODE_COUNTS) pattern->hash = hash_counts(pattern, regions, count);
  return true;
}

void sc_pattern_free(struct sc_pattern *pattern) {
  free(pattern->bits);
  *pattern = (struct sc_pattern){0};
}
