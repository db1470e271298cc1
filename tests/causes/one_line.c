// Faults of three families on one line.
// CLEAN "\x01\x01\x01"
#include "harness.h"

static int scaled(const int *gains, int band, int level, int steps) {
  // BUG heap-buffer-overflow in scaled: "\x04\x00\x01" "\x05\x00\x02"
  // BUG signed-integer-overflow in scaled: "\x03\xff\x01" "\x02\xf0\x05"
  // BUG integer-divide-by-zero|FPE in scaled: "\x00\x01\x00" "\x01\x02\x00"
  return gains[band] * level / steps;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3 || data[0] > 5) return 0;
  int *gains = malloc(4 * sizeof *gains);
  for (int i = 0; i < 4; i++) gains[i] = i << 24;
  printf("%d\n", scaled(gains, data[0], data[1], data[2]));
  free(gains);
  return 0;
}
