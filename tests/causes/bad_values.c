// Bytes from the input that are taken for what they are not.
// CLEAN "b\x01...." "z\x01...." "v\x01...." "a\x04......"
#include <stdbool.h>

#include "harness.h"

static int is_enabled(const bool *flag) {
  // BUG invalid-bool-load in is_enabled: "b\x02...." "b\xff...."
  return *flag;
}

static uint32_t field_at(const uint8_t *data, int offset) {
  // BUG misaligned-pointer-use in field_at: "a\x01......" "a\x02......" "a\x03......"
  return *(const uint32_t *)(data + offset);
}

static int bits_of(unsigned value) {
  // BUG invalid-builtin-use in bits_of: "z\x00...." "z\x00......"
  return 32 - __builtin_clz(value);
}

static size_t row_size(int width) {
  // BUG non-positive-vla-index in row_size: "v\x00...." "v\x00......"
  char row[width];
  return sizeof row;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 6) return 0;
  if (data[0] == 'b') printf("%d\n", is_enabled((const bool *)data + 1));
  if (data[0] == 'a' && data[1] + 4u <= size) printf("%u\n", field_at(data, data[1]));
  if (data[0] == 'z') printf("%d\n", bits_of(data[1]));
  if (data[0] == 'v') printf("%zu\n", row_size(data[1]));
  return 0;
}
