// Two bugs in one function, on lines that read the same.
// CLEAN "N\x01x" "V\x01x"
#include "harness.h"

static int last_byte(const uint8_t *data) {
  const uint8_t *at = data + 1;
  int sum = 0;
  if (data[0] == 'N') {
    at += *at;
    // BUG heap-buffer-overflow in last_byte: "N\x02x" "N\x05abc"
    sum += *at;
    puts("name");
  }
  if (data[0] == 'V') {
    at += *at * 2 - 1;
    // BUG heap-buffer-overflow in last_byte: "V\x02x" "V\x03abc"
    sum += *at;
    puts("value");
  }
  return sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 2) printf("%d\n", last_byte(data));
  return 0;
}
