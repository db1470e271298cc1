// Two lambdas in one function, and a class in an anonymous namespace.
// CLEAN "f\x01" "b\x01" "p\x01"
#include "harness.h"

namespace {
struct Scanner {
  const uint8_t *data;
  int parse_operator() const {
    // BUG heap-buffer-overflow in Scanner::parse_operator: "p\x02" "p\x05ab"
    return data[data[1]];
  }
};

template <typename Pick>
void show(Pick pick, int distance) {
  printf("%d\n", pick(distance));
}
}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  auto forward = [&](int distance) {
    // BUG heap-buffer-overflow in LLVMFuzzerTestOneInput::lambda::operator(): "f\x02" "f\x06abc"
    return data[distance];
  };
  auto backward = [&](auto distance) {
    // BUG heap-buffer-overflow in LLVMFuzzerTestOneInput::lambda::operator(): "b\x03" "b\x08abc"
    return *(data + size - distance);
  };
  if (data[0] == 'f') show(forward, data[1]);
  if (data[0] == 'b') show(backward, data[1]);
  if (data[0] == 'p') printf("%d\n", Scanner{data}.parse_operator());
  return 0;
}
