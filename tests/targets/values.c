// A fault of each kind that a fuzz build checks, and with HEAP one that it does not. Each needs a
// certain value of one byte, takes the same path as any other value, and does no harm.
#include <limits.h>
#include <stdbool.h>

#include "drive.h"

static volatile int rare[256] = {[0x80] = 1, [0xa7] = 1, [0xff] = 1};
static struct {
  int cells[2], after;
} volatile table;

APART static void overflow(int bad) { sink = INT_MAX + bad; }
APART static void shift_base(int bad) { sink = -bad << 1; }
APART static void shift_exponent(int bad) { sink = 1u << (31u + (unsigned)bad); }
APART static void bounds(int bad) { sink = table.cells[1 + bad]; }
APART static void float_cast(int bad) { sink = (int)(1e12 * bad); }
APART static void absolute(int bad) { sink = abs(-INT_MAX - bad); }
APART static void builtin(int bad) { sink = __builtin_ctz(1u - (unsigned)bad); }

APART static void vla(int bad) {
  char bytes[1 - bad];
  KEEP(bytes);
}

APART static void boolean(int bad) {
  bool flag;
  memset(&flag, 2 * bad, 1);
  sink = flag;
}

APART static void null_argument(int bad) {
  static char text[1], *volatile texts[] = {text, NULL};
  static volatile size_t none;
  memcpy(text, texts[bad], none);
}

APART static void heap(int bad) {
  volatile char *pair = calloc(2, 1);
  KEEP(pair);
  sink = pair[1 + bad];
  free((char *)pair);
}

static void parse(const uint8_t *data, size_t size) {
  if (size < 10) return;
#ifdef HEAP
  heap(data[0] >> 7);
#else
  (void)heap;
  overflow(rare[data[0]]), shift_base(rare[data[1]]), shift_exponent(rare[data[2]]);
  bounds(rare[data[3]]), float_cast(rare[data[4]]), builtin(rare[data[5]]);
  vla(rare[data[6]]), boolean(rare[data[7]]), null_argument(rare[data[8]]);
  absolute(rare[data[9]]);
#endif
}
