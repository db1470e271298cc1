// Functions with ordinary names that never return, and only stop the program for their callers.
// CLEAN "a." "b." "c." "d." "e."
#include <stdarg.h>

#include "harness.h"

struct reader {
  const char *name;
  int line;
  char *buffer;
};

static struct reader reader = {"input", 1, NULL};

__attribute__((noreturn)) static void give_up(const char *why) {
  fprintf(stderr, "%s\n", why);
  abort();
}

static void leave(void) { abort(); }

static void say_and_leave(const char *format, ...) {
  char line[100];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s\n", line);
  leave();
}

static void no_good(const char *text) { say_and_leave("no good: %s", text); }

static inline __attribute__((always_inline)) void stop_here(int code) {
  fprintf(stderr, "code %d\n", code);
  __builtin_trap();
}

static void tidy(struct reader *from) {
  free(from->buffer);
  from->buffer = NULL;
}

void reject(struct reader *from, const char *text) {
  fprintf(stderr, "%s:%d: %s\n", from->name, from->line, text);
  tidy(from);
  if (getenv("NO_CORE")) exit(1);
  abort();
}

static void too_large(void) { give_up("too large"); }

static void read_width(int width) {
  // BUG ABRT in read_width: "a0" "a0."
  if (width == '0') give_up("no width");
  // BUG ABRT in read_width: "a9" "a9."
  if (width == '9') too_large();
}

static void read_height(const uint8_t *at) {
  // BUG ABRT in read_height: "b0" "b0."
  if (*at == '0') give_up("no height");
  // BUG ABRT in read_height: "b9" "b9."
  if (*at == '9') too_large();
}

static void read_depth(const char *text) {
  // BUG ABRT in read_depth: "c0" "c0."
  if (text[0] == '0') no_good("depth");
  // BUG ABRT in read_depth: "c1" "c1."
  if (text[0] == '1') say_and_leave("depth %c", text[0]);
}

static void read_mode(int mode) {
  // BUG ILL|TRAP in read_mode: "d0" "d0."
  if (mode == '0') stop_here(1);
}

static void read_name(struct reader *from, int letter) {
  // BUG ABRT in read_name: "e0" "e1"
  if (letter == '0' || letter == '1') reject(from, "a digit");
  // BUG ABRT in read_name: "e " "e ."
  if (letter == ' ') reject(from, "a space");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'a') read_width(data[1]);
  if (data[0] == 'b') read_height(data + 1);
  if (data[0] == 'c') read_depth((const char *)data + 1);
  if (data[0] == 'd') read_mode(data[1]);
  if (data[0] == 'e') read_name(&reader, data[1]);
  return 0;
}
