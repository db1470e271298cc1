// Three bugs that never crash the plain build. Each is one byte away from the seed "seed".
//
//   H...   heap-buffer-overflow in overflow
//   M...   use-of-uninitialized-value in uninitialised
//   U...   signed-integer-overflow in wrap
#include "drive.h"

APART static void overflow(void) {
  char *block = malloc(10);
  KEEP(block);
  ((volatile char *)block)[10 + sink % 1] = 1;
  free(block);
}

APART static void uninitialised(void) {
  char *block = malloc(10);
  KEEP(block);
  if (block[3]) sink++;
  free(block);
}

APART static void wrap(int amount) {
  volatile int large = 0x7fffffff;
  sink = large + amount;
}

static void parse(const uint8_t *data, size_t size) {
  if (size < 2) return;
  if (data[0] == 'H') overflow();
  if (data[0] == 'M') uninitialised();
  if (data[0] == 'U') wrap(1 + data[1]);
}
