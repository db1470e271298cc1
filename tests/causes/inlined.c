// One faulty function is inlined at three places, and another beside it.
// FLAGS -O2
// CLEAN "r\x01" "g\x01" "b\x01" "a\x01"
#include "harness.h"

static inline int channel(const uint8_t *palette, int colour, int which) {
  // BUG heap-buffer-overflow in channel: "r\x04" "g\x04" "b\x05"
  return palette[colour * 3 + which];
}

static inline int opacity(const uint8_t *palette, int colour) {
  // BUG heap-buffer-overflow in opacity: "a\x04" "a\x06"
  return 255 - palette[8 + colour];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 || data[1] > 7) return 0;
  uint8_t *palette = malloc(12);
  for (int i = 0; i < 12; i++) palette[i] = data[i % size];
  if (data[0] == 'r') printf("red %d\n", channel(palette, data[1], 0));
  if (data[0] == 'g') printf("green %d\n", channel(palette, data[1], 1));
  if (data[0] == 'b') printf("blue %d\n", channel(palette, data[1], 2));
  if (data[0] == 'a') printf("alpha %d\n", opacity(palette, data[1]));
  free(palette);
  return 0;
}
