// A run-length decoder that trusts the declared size.
// CLEAN "\x04\x04a" "\x05\x02a\x03b"
#include "harness.h"

static size_t expand(uint8_t *out, const uint8_t *runs, size_t size) {
  size_t used = 0;
  for (size_t i = 0; i + 1 < size; i += 2) {
    for (int left = runs[i]; left > 0; left--) {
      // BUG heap-buffer-overflow in expand: "\x04\x05a" "\x10\x08a\x09b" "\x01\xffz"
      out[used++] = runs[i + 1];
    }
  }
  return used;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 1) return 0;
  uint8_t *out = malloc(data[0]);
  fwrite(out, 1, expand(out, data + 1, size - 1), stdout);
  free(out);
  return 0;
}
