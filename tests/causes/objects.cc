// The wrong delete, the wrong cast, and a function that ends without its value.
// CLEAN "c1" "k0"
#include "harness.h"

struct Shape {
  virtual ~Shape() = default;
};
struct Square : Shape {
  int side = 1;
};
struct Circle : Shape {
  int radius = 2;
};

static void drop(char *text) {
  puts(text);
  // BUG alloc-dealloc-mismatch in drop: "d1" "d123"
  delete text;
}

static const char *kind_name(int kind) {
  if (kind == '0') return "square";
  if (kind == '1') return "circle";
  // BUG missing-return in kind_name, anywhere: "k2" "k9"
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  Shape *shape = data[1] == '1' ? static_cast<Shape *>(new Circle) : new Square;
  // BUG dynamic-type-mismatch in LLVMFuzzerTestOneInput: "c0" "c7"
  if (data[0] == 'c') printf("%d\n", static_cast<Circle *>(shape)->radius);
  delete shape;
  if (data[0] == 'd') drop(new char[size]());
  if (data[0] == 'k') puts(kind_name(data[1]));
  return 0;
}
