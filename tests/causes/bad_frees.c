// Two double frees and a free of an inner pointer, all through one wrapper.
// CLEAN "Nname" "Vvalue" "Tword"
#include "harness.h"

void xfree(void *block) {
  if (block) free(block);
}

static void take_name(char *text) {
  if (strchr(text, '!')) xfree(text);
  // BUG double-free in take_name: "N!" "Nname!"
  xfree(text);
}

static void take_value(char *text) {
  if (!*text || *text == '-') xfree(text);
  // BUG double-free in take_value: "V" "V-1"
  xfree(text);
}

static void take_trimmed(char *text) {
  while (*text == ' ') text++;
  // BUG bad-free in take_trimmed: "T a" "T    word"
  xfree(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 1 || !memchr("NVT", data[0], 3)) return 0;
  char *text = calloc(1, size);
  memcpy(text, data + 1, size - 1);
  (data[0] == 'N' ? take_name : data[0] == 'V' ? take_value : take_trimmed)(text);
  return 0;
}
