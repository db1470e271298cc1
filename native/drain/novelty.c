#include "drain/novelty.h"

#include <string.h>

// Returns whether the bit was clear.
static bool set_bit(uint8_t *bits, uint64_t index) {
  uint8_t before = bits[index / 8];
  bits[index / 8] |= (uint8_t)(1u << index % 8);
  return bits[index / 8] != before;
}

static uint64_t mix(uint64_t word) {
  word = (word ^ word >> 32) * UINT64_C(0x9e3779b97f4a7c15);
  return word ^ word >> 29;
}

uint8_t sc_novelty_add(struct sc_novelty *novelty, const uint8_t *bitmap, size_t size) {
  if (novelty->filter_used > SC_NOVELTY_FILTER_BITS / 8) {
    memset(novelty->filter, 0, sizeof novelty->filter);
    novelty->filter_used = 0;
  }
  bool new_8 = false, new_64 = false;
  for (size_t offset = 0; offset < size; offset += 8) {
    uint64_t word;
    memcpy(&word, bitmap + offset, 8);
    if (!word) continue;
    if (set_bit(novelty->filter, mix(mix(word) + offset) % SC_NOVELTY_FILTER_BITS)) {
      new_64 = true;
      novelty->filter_used++;
    }
    for (size_t at = offset; at < offset + 8; at++) {
      new_8 |= bitmap[at] && set_bit(novelty->values[at], bitmap[at]);
    }
  }
  return new_8 ? 8 : new_64 ? 64 : 0;
}
