// Whoever calls an accessor chose its bounds. Its arithmetic is its own.
// CLEAN "W\x00\x01\x02\x03" "H..\x00\x01\x02\x03"
#include "harness.h"

static int read_u16(const uint8_t *at) {
  int high = at[0];
  int low = at[1];
  return high << 8 | low;
}

static int read_u32(const uint8_t *at) {
  int high = read_u16(at);
  int low = read_u16(at + 2);
  // BUG invalid-shift-base in read_u32: "W\xff\x01\x02\x03" "H..\x80\x01\x02\x03"
  return high << 16 | low;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  // BUG heap-buffer-overflow in read_u16, called here: "W1" "W12" "W123"
  if (data[0] == 'W') printf("width %d\n", read_u32(data + 1));
  // BUG heap-buffer-overflow in read_u16, called here: "H.." "H..1" "H..123"
  if (data[0] == 'H') printf("height %d\n", read_u32(data + 3));
  return 0;
}
