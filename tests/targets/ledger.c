// A parser of records (tag, length, body) with two bugs, which the tests move, mend and bring back.
//
//   N with a body of 8 bytes or more   heap-buffer-overflow in copy_name
//   D with a body that starts with 0   FPE or integer-divide-by-zero in average
#include "drive.h"

APART static void copy_name(const uint8_t *body, size_t size) {
  char *volatile name = malloc(8);
  size_t end = size < 8 ? size : 8;
  name[end] = 0;
  KEEP(name);
  free(name);
}

APART static void average(const uint8_t *body, size_t size) {
  if (size) sink = 1000 / body[0];
}

static void parse(const uint8_t *data, size_t size) {
  for (size_t at = 0; at + 2 <= size && data[at + 1] <= size - at - 2; at += 2 + data[at + 1]) {
    if (data[at] == 'N') copy_name(data + at + 2, data[at + 1]);
    if (data[at] == 'D') average(data + at + 2, data[at + 1]);
  }
}
