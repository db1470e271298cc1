// Acts on what libc wrote behind MSan's back. There is no fault.
#include "drive.h"

static void parse(const uint8_t *data, size_t size) {
  if (!size || data[0] != 'L') return;
  unsigned salt, wiped;
  arc4random_buf(&salt, sizeof salt);
  explicit_bzero(&wiped, sizeof wiped);
  if (salt == 7 || wiped) sink++;
}
