// Assertions in functions whose names only sound like those of abort helpers.
// CLEAN "(a)" "[b]" "E\x01\x02"
#include "harness.h"

static void expect_token(const uint8_t *at, char token) {
  // BUG assertion-failure in expect_token: "(a]" "[a)" "(ab"
  assert(*at == token);
}

static void decode_error_frame(const uint8_t *frame) {
  // BUG assertion-failure in decode_error_frame: "E\x00\x02" "E\x00\x09"
  assert(frame[1] != 0);
  // BUG assertion-failure in decode_error_frame: "E\x01\x10" "E\x07\xff"
  assert(frame[2] < 16);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3) return 0;
  if (data[0] == '(') expect_token(data + 2, ')');
  if (data[0] == '[') expect_token(data + 2, ']');
  if (data[0] == 'E') decode_error_frame(data);
  return 0;
}
