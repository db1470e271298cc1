#include "search/mutate.h"

#include <string.h>

// Rotates an index by the turn, since a task takes only so many positions in each.
static uint32_t rotated(uint32_t index) {
  return (index + 16 * area->order.turn) % (uint32_t)sc_max(sc_position_count(), 1);
}

uint32_t sc_position(uint32_t index) {
  return area->order.positions[rotated(index)] % (SC_SEED_BYTES - 8);
}

void sc_from_seed(void) { memcpy(area->input, area->seed, work.size = sc_seed_size()); }

void sc_adopt(void) {
  area->order.size = work.size;
  memcpy(area->seed, area->input, sc_seed_size());
}

void sc_apply(const struct edit *edit) {
  size_t size = sc_min(work.size, SC_SEED_BYTES), offset = sc_min(edit->offset, size);
  size_t removed = sc_min(edit->removed, size - offset);
  size_t added = sc_min(edit->added, SC_SEED_BYTES - (size - removed));
  uint8_t *at = area->input + offset;
  memmove(at + added, at + removed, size - offset - removed);
  memset(at, 0, added);
  memcpy(at, edit->bytes, sc_min(added, sizeof edit->bytes));
  work.size = (uint32_t)(size - removed + added);
}

struct field sc_field(uint32_t number) {
  uint32_t first = rotated(number / FIELD_SHAPES);
  struct field field = sc_shaped(sc_position(number / FIELD_SHAPES), number % FIELD_SHAPES);
  uint32_t last = first + field.width - 1;
  bool whole =
      last < sc_position_count() && area->order.positions[last] == field.offset + field.width - 1;
  return whole ? field : (struct field){0};
}

uint64_t sc_get(const uint8_t *bytes, struct field field) {
  uint64_t value = 0;
  for (unsigned i = 0; i < field.width; i++) {
    value = value << 8 | bytes[field.offset + (field.big_endian ? i : field.width - 1 - i)];
  }
  return value;
}

void sc_put(uint8_t *bytes, struct field field, uint64_t value) {
  for (unsigned i = 0; i < field.width; i++, value >>= 8) {
    bytes[field.offset + (field.big_endian ? field.width - 1 - i : i)] = (uint8_t)value;
  }
}

void sc_add_to(struct field field, int64_t step) {
  sc_from_seed();
  sc_put(area->input, field, sc_get(area->seed, field) + (uint64_t)step);
}

void sc_havoc(bool extremes) {
  sc_from_seed();
  bool anywhere = !sc_position_count() || !sc_random(4);
  for (uint64_t left = 1u << sc_random(3); left--;) {
    uint32_t offset = anywhere ? (uint32_t)sc_random(sc_min(work.size, SC_SEED_BYTES - 8))
                               : sc_position((uint32_t)sc_random(SC_POSITIONS));
    struct field field = sc_shaped(offset, sc_random(2) ? 6 : 2 + (uint32_t)sc_random(4));
    uint64_t how = sc_random(extremes ? 12 : 4);
    if (anywhere && !sc_random(8)) {
      uint32_t at = (uint32_t)sc_random(work.size + 1), length = 1u << sc_random(7);
      struct edit edit = {.offset = sc_random(2) ? at : work.size};
      *(sc_random(3) ? &edit.added : &edit.removed) = length;
      for (size_t i = 0; i < sizeof edit.bytes; i++) edit.bytes[i] = (uint8_t)sc_random(256);
      sc_apply(&edit);
    } else if (how == 0) {
      sc_put(area->input, field, sc_random(UINT64_MAX));
    } else if (how == 1) {
      sc_put(area->input, field, sc_get(area->input, field) + sc_random(33) - 16);
    } else if (how == 2) {
      area->input[offset] ^= (uint8_t)(1 << sc_random(8));
    } else {
      uint64_t sign = 1ull << (8 * field.width - 1), bit = 1ull << sc_random(8u * field.width);
      const uint64_t values[] = {0, 1, UINT64_MAX, UINT64_MAX - 1, sign, sign - 1, bit, bit - 1};
      sc_put(area->input, field, values[sc_random(sizeof values / sizeof *values)]);
    }
  }
}
