// Compiled twice: as a library with two bugs, and as the program that calls it.
// LIBRARY
// CLEAN "h0123" "o\x01ab"
#include <stddef.h>
#include <stdint.h>

int codec_checksum(const uint8_t *data, size_t size);
int codec_option(const uint8_t *data);

#ifdef LIBRARY
int codec_checksum(const uint8_t *data, size_t size) {
  int sum = 0;
  // BUG heap-buffer-overflow in codec_checksum: "h012" "h0" "h01234"
  for (size_t i = 0; i < size; i += 2) sum += data[i] ^ data[i + 1];
  return sum;
}

int codec_option(const uint8_t *data) {
  // BUG heap-buffer-overflow in codec_option: "o\x03ab" "o\x07abc"
  return data[data[0]];
}
#else
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 1 && data[0] == 'h') printf("%d\n", codec_checksum(data + 1, size - 1));
  if (size > 1 && data[0] == 'o') printf("%d\n", codec_option(data + 1));
  return 0;
}
#endif
