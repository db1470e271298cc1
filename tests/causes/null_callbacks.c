// Two hooks that may be unset. The fault is at address 0, in no function.
// CLEAN "\x03oc"
#include "harness.h"

struct hooks {
  int (*opened)(const char *);
  int (*closed)(const char *);
} hooks;

static int open_stream(void) {
  // BUG SEGV in open_stream: "\x00o" "\x02co"
  return hooks.opened("opened") < 0;
}

static int close_stream(void) {
  // BUG SEGV in close_stream: "\x00c" "\x01oc"
  return hooks.closed("closed") < 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 1) return 0;
  hooks.opened = data[0] & 1 ? puts : NULL;
  hooks.closed = data[0] & 2 ? puts : NULL;
  for (size_t i = 1; i < size; i++) {
    if (data[i] == 'o' && open_stream()) break;
    if (data[i] == 'c' && close_stream()) break;
  }
  return 0;
}
