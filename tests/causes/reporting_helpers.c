// Functions with ordinary names that may return, but only report what their callers found.
// CLEAN "a." "b." "c." "d."
#include <stdarg.h>
#include <stdbool.h>

#include "harness.h"

enum level { CHATTY, NOTABLE, FINAL };

static const char *const level_names[] = {"chatty", "notable", "final"};
int threshold = NOTABLE;

void insist(int ok, const char *what) {
  if (!ok) {
    fprintf(stderr, "%s\n", what);
    abort();
  }
}

static void need(bool fine) {
  if (!fine) abort();
}

static void same(int left, int right, const char *file, int line) {
  if (left == right) return;
  fprintf(stderr, "%s:%d: %d is not %d\n", file, line, left, right);
  abort();
}

static void note(enum level level, const char *text) {
  if (level < threshold) return;
  fprintf(stderr, "%s: %s\n", level_names[level], text);
  if (level == FINAL) abort();
}

static void journal(int level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  if (level >= FINAL) abort();
}

static void read_width(int width) {
  // BUG ABRT in read_width: "a0" "a0."
  insist(width != '0', "no width");
  // BUG ABRT in read_width: "a9" "a9."
  insist(width != '9', "too wide");
}

static void read_height(const uint8_t *at) {
  // BUG ABRT in read_height: "b0" "b0."
  need(*at != '0');
}

static void read_depth(const char *text) {
  // BUG ABRT in read_depth: "c0" "c1"
  same(text[0], '.', __FILE__, __LINE__);
}

static void read_mode(int mode) {
  note(CHATTY, "a mode");
  // BUG ABRT in read_mode: "d0" "d0."
  if (mode == '0') note(FINAL, "no mode");
  // BUG ABRT in read_mode: "d1" "d2"
  journal(mode == '.' ? NOTABLE : FINAL, "mode %c\n", mode);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'a') read_width(data[1]);
  if (data[0] == 'b') read_height(data + 1);
  if (data[0] == 'c') read_depth((const char *)data + 1);
  if (data[0] == 'd') read_mode(data[1]);
  return 0;
}
