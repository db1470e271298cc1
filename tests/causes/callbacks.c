// A fault in a comparison that libc calls, from wherever in its sort.
// CLEAN "\x02\x01\x00"
#include "harness.h"

static int *weights;

static int by_weight(const void *left, const void *right) {
  // BUG heap-buffer-overflow in by_weight: "\x04\x01" "\x01\x05" "\x03\x02\x01\x00\x01\x02\x04"
  return weights[*(const uint8_t *)left] - weights[*(const uint8_t *)right];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint8_t order[16];
  if (size > sizeof order) return 0;
  for (size_t i = 0; i < size; i++) order[i] = data[i] % 6;
  weights = calloc(4, sizeof *weights);
  qsort(order, size, 1, by_weight);
  fwrite(order, 1, size, stdout);
  free(weights);
  return 0;
}
