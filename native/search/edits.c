#include "search/edits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "search/mutate.h"

#define MAX_MATCHES 12   // of one operand
#define MAX_GROWTH 4096  // for a comparison that may be of the input's length

static void add(uint32_t offset, size_t removed, const void *bytes, size_t added) {
  struct edit edit = {offset, (uint32_t)removed, (uint32_t)added, {0}};
  if (bytes) memcpy(edit.bytes, bytes, sc_min(added, sizeof edit.bytes));
  if (work.edit_count >= MAX_EDITS) return;
  for (uint32_t i = 0; i < work.edit_count; i++) {
    if (work.edits[i].offset == offset && !memcmp(&work.edits[i], &edit, sizeof edit)) return;
  }
  work.edits[work.edit_count++] = edit;
}

// Finds `bytes` in the seed: at the positions if there are any, else anywhere.
static uint32_t find(const void *bytes, size_t size, uint32_t offsets[MAX_MATCHES]) {
  uint32_t places = sc_position_count() ? sc_position_count() : sc_seed_size(), count = 0;
  for (uint32_t i = 0; size && i < places && count < MAX_MATCHES; i++) {
    uint32_t offset = sc_position_count() ? sc_position(i) : i;
    if (offset >= sc_seed_size() || area->seed[offset] != *(const uint8_t *)bytes) continue;
    // The program may have read on into zeros of its own.
    if (!memcmp(area->seed + offset, bytes, sc_min(size, sc_seed_size() - offset))) {
      offsets[count++] = offset;
    }
  }
  return count;
}

static void replace_bytes(const uint8_t *from, size_t from_size, const uint8_t *to,
                          size_t to_size) {
  from_size = sc_min(from_size, SC_COMPARED);
  to_size = sc_min(to_size, SC_COMPARED);
  // A word of text may have been cut out of the input, and given a NUL.
  bool words = from_size > 1 && to_size && !from[from_size - 1] && !to[to_size - 1];
  uint32_t offsets[MAX_MATCHES];
  for (uint32_t i = 0, count = find(from, from_size - words, offsets); i < count; i++) {
    add(offsets[i], to_size, to, to_size);
    if (words) add(offsets[i], from_size - 1, to, to_size - 1);
  }
}

// Whether `value`, which has `width` bytes, could have been widened from fewer.
static bool fits(uint64_t value, uint8_t width, uint8_t fewer) {
  if (fewer >= width) return fewer == width;
  uint64_t ones = width >= 8 ? UINT64_MAX : (1ull << 8 * width) - 1;
  return !(value >> 8 * fewer) || !((value ^ ones) >> (8 * fewer - 1));
}

static void replace_number(uint64_t from, uint64_t to, uint8_t width) {
  uint32_t offsets[MAX_MATCHES];
  uint8_t bytes[SC_COMPARED];
  for (unsigned shape = 0; shape < FIELD_SHAPES; shape++) {
    struct field field = sc_shaped(0, shape);
    if (!fits(from, width, field.width) || !fits(to, width, field.width)) continue;
    sc_put(bytes, field, from);
    for (uint32_t i = 0, count = find(bytes, field.width, offsets); i < count; i++) {
      sc_put(bytes, field, to);
      add(offsets[i], field.width, bytes, field.width);
    }
  }
  size_t digits = (size_t)snprintf((char *)bytes, sizeof bytes, "%" PRIu64, from);
  for (uint32_t i = 0, count = find(bytes, digits, offsets); i < count; i++) {
    add(offsets[i], digits, bytes, (size_t)snprintf((char *)bytes, sizeof bytes, "%" PRIu64, to));
  }
}

// Changes the input's length. That has no label, so any small difference may come from it.
static void resize(int64_t change) {
  if (change > 0 && change <= MAX_GROWTH) add(sc_seed_size(), 0, NULL, (size_t)change);
  if (change < 0 && change > -(int64_t)sc_seed_size()) {
    add((uint32_t)(sc_seed_size() + change), (size_t)-change, NULL, 0);
  }
}

void sc_list_edits(void) {
  work.edit_count = 0;
  // Equality first. The neighbours are for the orderings.
  static const int64_t nudges[] = {0, 1, -1};
  for (size_t i = 0; i < 3; i++) {
    uint64_t nudge = (uint64_t)nudges[i];
    for (uint32_t at = sc_logged(); at-- && work.edit_count < MAX_EDITS;) {
      const struct sc_operands *seen = &area->trace.log[at];
      if (seen->use == SC_USE_MEMORY && !nudge) {
        replace_bytes(seen->left, seen->a, seen->right, seen->b);
        replace_bytes(seen->right, seen->b, seen->left, seen->a);
      }
      if (seen->use > SC_USE_CONSTANT) continue;
      replace_number(seen->a, seen->b + nudge, seen->width);
      if (seen->use == SC_USE_COMPARISON) replace_number(seen->b, seen->a + nudge, seen->width);
      if (at + 2 < sc_logged()) continue;
      resize((int64_t)(seen->b - seen->a + nudge));
      if (seen->use == SC_USE_COMPARISON) resize((int64_t)(seen->a - seen->b + nudge));
    }
  }
}
