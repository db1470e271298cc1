// One bug for all instances of a template, and one for each operator.
// CLEAN "c\x01" "d\x01" "s\x01"
#include "harness.h"

namespace grid {
template <typename T, int N>
class Row {
 public:
  ~Row() { delete[] cells_; }
  T operator[](int index) const {
    // BUG heap-buffer-overflow in grid::Row::operator[]: "c\x04" "d\x03" "c\x05"
    return cells_[index];
  }
  template <typename U>
  Row &operator<<(U value) {
    // BUG heap-buffer-overflow in grid::Row::operator<<: "s\x05" "s\x07"
    cells_[used_++] = static_cast<T>(value);
    return *this;
  }

 private:
  T *cells_ = new T[N]();
  int used_ = 0;
};
}  // namespace grid

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  grid::Row<char, 4> letters;
  grid::Row<double, 3> numbers;
  if (data[0] == 'c') printf("%d\n", letters[data[1]]);
  if (data[0] == 'd') printf("%f\n", numbers[data[1]]);
  for (int i = 0; data[0] == 's' && i < data[1]; i++) letters << i;
  return 0;
}
