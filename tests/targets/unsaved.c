// Two bugs on inputs that afl-fuzz never saves. Each needs two things at once, and the seeds in
// tests/support/unsaved.py show each thing alone, so such an input adds no coverage.
//
//   bytes 0 and 1 odd, byte 2 odd    heap-buffer-overflow in new_pattern
//   bytes 0 and 1 odd, byte 2 even   heap-buffer-overflow in new_counts; the pattern is a seed's
//   with FRAGILE, byte 3 from 0xc0   SEGV in fragile, also on the plain build
#include "drive.h"

static volatile int steps;

APART static void left(void) { steps += 1; }
APART static void right(void) { sink = steps += 1; }

APART static void new_pattern(const uint8_t *data, volatile char *pair) {
  if (data[0] & 1) left();
  KEEP(data);
  if (data[1] & 1) right();
  pair[steps] = 1;
}

APART static void new_counts(const uint8_t *data, volatile char *pair) {
  for (volatile int i = 0; i < 2 + (data[0] & 1); i++) left();
  for (volatile int i = 0; i < 2 + (data[1] & 1); i++) right();
  pair[steps - 4] = 1;
}

#ifdef FRAGILE
APART static void fragile(void) { *(volatile char *)(sink * 0 + 8) = 1; }
#endif

static void parse(const uint8_t *data, size_t size) {
  if (size < 4) return;
#ifdef FRAGILE
  if (data[3] >= 0xc0) fragile();
#endif
  char *pair = malloc(2);
  KEEP(pair);
  steps = 0;
  (data[2] & 1 ? new_pattern : new_counts)(data, pair);
  free(pair);
}
