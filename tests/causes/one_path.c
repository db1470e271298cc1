// A product overflows, and further on the same path a row is read out of bounds.
// CLEAN "\x01\x01\x00"
#include "harness.h"

static int image_bytes(int width, int height) {
  // BUG signed-integer-overflow in image_bytes: "\xff\xff\x00" "\xff\xff\x04" "\xf0\x90\x05"
  return width * height;
}

static int row_start(const int *rows, int row) {
  // BUG heap-buffer-overflow in row_start: "\xff\xff\x04" "\xf0\x90\x05" "\x01\x01\x04"
  return rows[row];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3 || data[2] > 5) return 0;
  int bytes = image_bytes(data[0] << 8, data[1] << 8);
  int *rows = malloc(4 * sizeof *rows);
  for (int i = 0; i < 4; i++) rows[i] = bytes / 4 * i;
  printf("%d\n", row_start(rows, data[2]));
  free(rows);
  return 0;
}
