// A field that only some headers set, and a buffer that is only partly filled.
// CLEAN "Hd8" "Kabcdefgh"
#include "harness.h"

struct header {
  int depth;
};

static void describe(const uint8_t *data, size_t size) {
  struct header *header = malloc(sizeof *header);
  for (size_t i = 0; i + 1 < size; i += 2) {
    if (data[i] == 'd') header->depth = data[i + 1];
    fwrite(data + i, 1, 2, stdout);
  }
  // BUG use-of-uninitialized-value in describe (msan): "Hw1" "Hw1h2" "Hx0y0z0"
  if (header->depth > 8) puts("deep");
  free(header);
}

static void compare_key(const uint8_t *data, size_t size) {
  char key[16];
  memcpy(key, data, size < sizeof key ? size : sizeof key);
  // BUG use-of-uninitialized-value in compare_key (msan): "Ksec" "Ks" "Ksecret"
  if (memcmp(key, "secret!", 7) == 0) puts("welcome");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 1 && data[0] == 'H') describe(data + 1, size - 1);
  if (size > 1 && data[0] == 'K') compare_key(data + 1, size - 1);
  return 0;
}
