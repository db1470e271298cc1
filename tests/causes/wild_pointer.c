// A file format that stores an address, and a reader that believes it.
// CLEAN "short"
#include "harness.h"

struct record {
  const char *name;
};

static char initial(const struct record *record) {
  // BUG SEGV in initial: "AAAAAAAA" "\x00\x00\x00\x00\x00\x20\x00\x00" "\x10\x00\x00\x00\x00\x00\x00\x00"
  return record->name[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct record record;
  if (size < sizeof record) return 0;
  memcpy(&record, data, sizeof record);
  putchar(initial(&record));
  return 0;
}
