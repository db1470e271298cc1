// A label that is formatted in an inner block.
// CLEAN "a"
#include "harness.h"

static void announce(uint8_t code) {
  const char *label = "letter";
  if (code < 'a') {
    char number[8];
    snprintf(number, sizeof number, "#%d", code);
    label = number;
  }
  // BUG stack-use-after-scope in announce: "1" "aB" "abc\x00"
  putchar(label[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  for (size_t i = 0; i < size; i++) announce(data[i]);
  return 0;
}
