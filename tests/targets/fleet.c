// Ten bits of the input choose one of 1,024 paths, four of which have a bug. Each run appends its
// path's number to $RUN_LOG if that is set, and waits for as long as the file $HOLD exists.
#include <fcntl.h>

#include "drive.h"

#define BIT(n) \
  if (path >> n & 1) sink += n;

APART static void overflow(void) {
  char *volatile block = malloc(10);
  block[10] = 1;
  free(block);
}

APART static void after_free(void) {
  char *volatile block = malloc(10);
  free(block);
  sink = block[0];
}

APART static void wrap(int path) { sink = path * 0x7ffffff; }

APART static void undefined(void) {
  char *volatile block = malloc(10);
  if (block[3]) sink++;
  free(block);
}

static void parse(const uint8_t *data, size_t size) {
  if (size < 2) return;
  uint16_t path = (data[0] | data[1] << 8) & 1023;
  while (getenv("HOLD") && !access(getenv("HOLD"), F_OK)) usleep(5000);
  if (getenv("RUN_LOG")) {
    int log = open(getenv("RUN_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    sink = write(log, &path, sizeof path);
    close(log);
  }
  BIT(0) BIT(1) BIT(2) BIT(3) BIT(4) BIT(5) BIT(6) BIT(7) BIT(8) BIT(9)
  // Not in the fuzzed build, whose paths are to be the 1,024 alone.
  static void (*const volatile faults[])(void) = {overflow, after_free, undefined};
#if __has_feature(address_sanitizer) || __has_feature(memory_sanitizer)
  if (path % 300 == 77 && path < 900) faults[path / 300]();
  if (path == 1000) wrap(path);
#endif
}
