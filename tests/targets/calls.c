// An interpreter of nested calls, such as `add(1, neg(2))`, that checks the syntax first.
//
//   pad(N) and fit(N), with N above 8   heap-buffer-overflow in fill, from two callers
//   hold(N) and keep(N)                 memory-leak in acquire, from two callers
//   spin(N)                             never ends unless N is above 8
#include <ctype.h>

#include "drive.h"

static const char *at;
static int is_wrong;

APART static void fill(long size) {
  char *volatile block = malloc(8);
  block[size > 8 ? 8 : 0] = 0;
  free(block);
}

APART static void acquire(void) {
  char *block = malloc(77);
  KEEP(block);
}

APART static long pad(long size) { return fill(size), sink; }
APART static long fit(long size) { return fill(size), sink + 1; }
APART static long hold(void) { return acquire(), sink; }
APART static long keep(void) { return acquire(), sink + 1; }

static long evaluate(int runs) {
  while (isspace(*at)) at++;
  if (isdigit(*at)) return strtol(at, (char **)&at, 10) % 1000;
  const char *name = at;
  while (isalpha(*at)) at++;
  if (at == name || *at != '(') return is_wrong = 1;
  long sum = 0;
  do {
    at++;
    sum += evaluate(runs);
  } while (!is_wrong && *at == ',');
  if (is_wrong || *at != ')') return is_wrong = 1;
  at++;
  if (!runs) return 0;
  while (!strncmp(name, "spin(", 5) && sum <= 8) sink++;
  if (!strncmp(name, "pad(", 4)) return pad(sum);
  if (!strncmp(name, "fit(", 4)) return fit(sum);
  if (!strncmp(name, "hold(", 5)) return hold();
  if (!strncmp(name, "keep(", 5)) return keep();
  return sum;
}

static void parse(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  for (int runs = is_wrong = 0; runs < 2 && !is_wrong; runs++) {
    at = text;
    evaluate(runs);
    is_wrong |= *at;
  }
  free(text);
}
