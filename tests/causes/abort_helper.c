// Checks that share their way to abort.
// CLEAN "v1\x04" "v2\x08"
#include "harness.h"

static void die(const char *why) {
  fprintf(stderr, "fatal: %s\n", why);
  abort();
}

static void check(int condition, const char *why) {
  if (!condition) die(why);
}

static void read_header(const uint8_t *data) {
  // BUG ABRT in read_header: "v0\x04" "v9\x04"
  check(data[1] == '1' || data[1] == '2', "unknown version");
  printf("version %c\n", data[1]);
  // BUG ABRT in read_header: "v1\x03" "v2\x07"
  check(data[2] % 4 == 0, "odd length");
}

static void read_trailer(const uint8_t *data) {
  // BUG ABRT in read_trailer: "t1\x00" "t\x00\x00"
  if (data[1] != data[2] + 1) die("bad checksum");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 2 && data[0] == 'v') read_header(data);
  if (size > 2 && data[0] == 't') read_trailer(data);
  return 0;
}
