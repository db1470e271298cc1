// One function forgets room for the terminator, whoever calls it and from how deep.
// CLEAN "x"
#include "harness.h"

static char *copy_text(const uint8_t *text, size_t size) {
  char *copy = malloc(size);
  memcpy(copy, text, size);
  // BUG heap-buffer-overflow in copy_text: "Ttitle" "Aauthor" "GTnested" "GGGAdeep"
  copy[size] = 0;
  return copy;
}

static void show(const char *label, char *text) {
  printf("%s: %s\n", label, text);
  free(text);
}

static void read_title(const uint8_t *data, size_t size) { show("title", copy_text(data, size)); }

static void read_author(const uint8_t *data, size_t size) { show("by", copy_text(data, size)); }

static void read_tag(const uint8_t *data, size_t size) {
  if (size < 2) return;
  if (data[0] == 'T') read_title(data + 1, size - 1);
  if (data[0] == 'A') read_author(data + 1, size - 1);
  if (data[0] == 'G') read_tag(data + 1, size - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_tag(data, size);
  return 0;
}
