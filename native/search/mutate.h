// Makes the next input from the seed.
#pragma once

#include "search/turn.h"

#define FIELD_SHAPES 7  // 8, 4 and 2 bytes in either order, and 1

// Bytes of the input that are taken for one number.
struct field {
  uint32_t offset;
  uint8_t width;  // 0: there is none
  bool big_endian;
};

static inline struct field sc_shaped(uint32_t offset, uint32_t shape) {
  return (struct field){offset, (uint8_t)(8 >> shape / 2), shape % 2};
}

uint32_t sc_position(uint32_t index);    // in the seed; the start depends on the turn
struct field sc_field(uint32_t number);  // FIELD_SHAPES for each position, of positions alone
uint64_t sc_get(const uint8_t *bytes, struct field field);
void sc_put(uint8_t *bytes, struct field field, uint64_t value);

void sc_from_seed(void);                           // copies the seed to the input
void sc_adopt(void);                               // copies the input to the seed
void sc_apply(const struct edit *edit);            // to the input
void sc_add_to(struct field field, int64_t step);  // input = the seed, with `step` added to a field
void sc_havoc(bool extremes);                      // input = the seed, with a few random changes
