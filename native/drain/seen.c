#include "drain/seen.h"

#define COUNT_MASK UINT64_C(255)
#define MAX_PROBES 256

// By the top bits, so that a copy into a larger table walks both from start to end.
static uint64_t home(const struct sc_seen *seen, uint64_t key) {
  return key >> (64 - __builtin_ctzll(seen->size));
}

// The slot that holds `key`, else the empty one where it belongs, else NULL.
static uint64_t *probe(const struct sc_seen *seen, uint64_t key) {
  uint64_t start = home(seen, key);
  for (uint64_t step = 0; step < MAX_PROBES; step++) {
    uint64_t *slot = &seen->slots[(start + step) & (seen->size - 1)];
    if (!*slot || (*slot ^ key) <= COUNT_MASK) return slot;
  }
  return NULL;
}

uint64_t *sc_seen_find(const struct sc_seen *seen, uint64_t key) {
  uint64_t *slot = probe(seen, key);
  return slot && *slot ? slot : NULL;
}

void sc_seen_add(struct sc_seen *seen, uint64_t key, uint32_t count) {
  uint64_t *slot = probe(seen, key);
  if (!slot) slot = &seen->slots[home(seen, key)];
  seen->used += !*slot;
  *slot = (key & ~COUNT_MASK) | sc_min(count, COUNT_MASK);
}

void sc_seen_count(struct sc_seen *seen) {
  uint64_t used = 0;
  for (uint64_t i = 0; i < seen->size; i++) used += seen->slots[i] != 0;
  seen->used = used;
}

void sc_seen_copy(struct sc_seen *to, const struct sc_seen *from, uint64_t first, uint64_t count) {
  for (const uint64_t *slot = from->slots + first; count--; slot++) {
    if (*slot) sc_seen_add(to, *slot, *slot & COUNT_MASK);
  }
}
