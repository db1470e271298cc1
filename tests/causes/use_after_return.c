// A parser that keeps a pointer to a default on its own stack.
// CLEAN "w5"
#include "harness.h"

struct style {
  const int *width;
};

__attribute__((noinline)) void read_style(struct style *style, const uint8_t *data) {
  static int given;
  int fallback = 80 + data[1];
  given = data[1];
  style->width = data[0] == 'w' ? &given : &fallback;
}

static void draw(const struct style *style) {
  // BUG stack-use-after-return in draw: "ab" "x9" "none"
  printf("%d\n", *style->width);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  struct style style;
  read_style(&style, data);
  draw(&style);
  return 0;
}
