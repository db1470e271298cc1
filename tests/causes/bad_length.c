// One unchecked length is an overflow or a negative size, by its value.
// CLEAN "\x06abcd"
#include "harness.h"

enum { HEADER = 2 };

static void copy_body(char *body, const uint8_t *packet) {
  int length = packet[0] - HEADER;
  // BUG heap-buffer-overflow|negative-size-param in copy_body: "\x00ab" "\x01ab" "\x09ab" "\x40ab"
  memcpy(body, packet + 1, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 1) return 0;
  char *body = calloc(1, 256);
  copy_body(body, data);
  puts(body);
  free(body);
  return 0;
}
