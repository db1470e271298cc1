// Faults that surface inside the standard library belong to the line that called it.
// CLEAN "i\x01" "r\x00" "c\x02"
#include <vector>

#include "harness.h"

static int pick(const std::vector<int> &values, size_t index) {
  // BUG heap-buffer-overflow in pick: "i\x04" "i\x05"
  return values[index];
}

static int grow(std::vector<int> &values, size_t more) {
  const int &first = values.front();
  values.resize(values.size() + more);
  // BUG heap-use-after-free in grow: "r\x01" "r\x40"
  return first;
}

static void fill(std::vector<int> &values, size_t count) {
  // BUG heap-buffer-overflow in fill: "c\x05" "c\x40"
  std::fill_n(values.begin(), count, 7);
}

static void remember(size_t count) {
  // BUG memory-leak in remember: "l\x01" "l\x20"
  auto *history = new std::vector<int>(count);
  printf("%p\n", static_cast<void *>(history->data()));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  std::vector<int> values(4, data[1]);
  if (data[0] == 'i') printf("%d\n", pick(values, data[1]));
  if (data[0] == 'r') printf("%d\n", grow(values, data[1]));
  if (data[0] == 'c') fill(values, data[1]);
  if (data[0] == 'l') remember(data[1]);
  return 0;
}
