// A bug that depends on a value: every input of four bytes or more takes the same path.
//
//   two 16-bit sides whose product passes 2^29   signed-integer-overflow in parse
#include "drive.h"

static void parse(const uint8_t *data, size_t size) {
  if (size < 4) return;
  int width = data[0] | data[1] << 8, height = data[2] | data[3] << 8;
  sink = width * 4 * height;
}
