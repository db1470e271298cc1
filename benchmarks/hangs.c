// Takes a path for each mix of nine bytes' low bits. Under ASan, with HANGS set, it hangs on one input
// in six. An input that begins with R! overflows an int, and then hangs.
#include <limits.h>

#include "drive.h"

#define BRANCH(at) \
  if (bytes[at] & 1) sink += at; else if (bytes[at] & 2) KEEP(bytes + at);

static void parse(const uint8_t *data, size_t size) {
  uint8_t bytes[10] = {0};
  memcpy(bytes, data, size < sizeof bytes ? size : sizeof bytes);
  BRANCH(1) BRANCH(2) BRANCH(3) BRANCH(4) BRANCH(5) BRANCH(6) BRANCH(7) BRANCH(8) BRANCH(9)
#if __has_feature(address_sanitizer)
  int reports = bytes[0] == 'R' && bytes[1] == '!';
  if (reports) sink = INT_MAX + (int)size;
  while (reports || (getenv("HANGS") && (bytes[3] + bytes[4] + bytes[5]) % 6 == 1)) sink++;
#endif
}
