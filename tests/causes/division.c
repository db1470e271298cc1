// UBSan reports each division, and on x86-64 the processor then traps at it.
// CLEAN "a\x02\x04" "w\x02\x04"
#include "harness.h"

static int average(const uint8_t *samples, int count) {
  int sum = 0, used = 0;
  for (int i = 0; i < count; i++) {
    sum += samples[i];
    used += samples[i] != 0;
  }
  // BUG integer-divide-by-zero|FPE in average: "a" "a\x00" "a\x00\x00\x00"
  return sum / used;
}

static int wrap(int position, int width) {
  // BUG integer-divide-by-zero|FPE in wrap: "w\x05\x00" "w\xff\x00"
  return position % width;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 0 && data[0] == 'a') printf("%d\n", average(data + 1, (int)size - 1));
  if (size > 2 && data[0] == 'w') printf("%d\n", wrap(data[1], data[2]));
  return 0;
}
