// ASan and MSan each have their own word for these faults.
// CLEAN "s\x01" "f\x01"
#include "harness.h"

static void show_slot(const int *slots, int index) {
  // BUG heap-buffer-overflow in show_slot (asan, msan): "s\x05" "s\x06"
  if (slots[index] > 100) puts("large");
}

static void show_first(const int *slots) {
  // BUG heap-use-after-free in show_first (asan, msan): "f\x00" "f\x00."
  if (slots[2] > 100) puts("large");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 || data[1] > 6) return 0;
  int *slots = malloc(7 * sizeof *slots);
  for (int i = 0; i < 5; i++) slots[i] = i * data[1];
  slots = realloc(slots, 5 * sizeof *slots);
  if (data[1] == 0) free(slots);
  if (data[0] == 's') show_slot(slots, data[1]);
  if (data[0] == 'f') show_first(slots);
  if (data[1] != 0) free(slots);
  return 0;
}
