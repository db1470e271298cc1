// The campaign's seen patterns: an open-addressed table in memory that the caller owns, normally a
// mapped file. A slot is one aligned word, so a daemon killed at any moment leaves a sound table.
#pragma once

#include "common/base.h"

struct sc_seen {
  uint64_t *slots;  // 0 is empty; else a key's top 56 bits, then a count that stops at 255
  uint64_t size;    // a power of two
  uint64_t used;
};

// The slot that holds `key`, or NULL.
uint64_t *sc_seen_find(const struct sc_seen *seen, uint64_t key);

// Adds a key that is absent. A crowded table evicts: a pattern may be checked twice, never missed.
void sc_seen_add(struct sc_seen *seen, uint64_t key, uint32_t count);

// Sets `used` from the slots.
SC_EXPORT void sc_seen_count(struct sc_seen *seen);

// Adds slots [first, first + count) of `from` to `to`.
SC_EXPORT void sc_seen_copy(struct sc_seen *to, const struct sc_seen *from, uint64_t first,
                            uint64_t count);
