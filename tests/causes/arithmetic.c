// A calculator with four kinds of undefined arithmetic in one function.
// CLEAN "* 6 7" "< 1 4" "n 5 0" "+ 1 2"
#include "harness.h"

static int apply(char operation, int a, int b) {
  switch (operation) {
    case '*':
      // BUG signed-integer-overflow in apply: "* 65536 65536" "* -2 2000000000"
      return a * b;
    case '+':
      // BUG signed-integer-overflow in apply: "+ 2147483647 1" "+ -2000000000 -2000000000"
      return a + b;
    case '<':
      // BUG invalid-shift-base|invalid-shift-exponent in apply: "< 1 32" "< 1 -1" "< 255 28" "< -1 2"
      return a << b;
    case 'n':
      // BUG signed-integer-overflow in apply: "n -2147483648 0" "n -2147483648 9"
      return -a;
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char line[64] = {0}, operation;
  int a, b;
  memcpy(line, data, size < 63 ? size : 63);
  if (sscanf(line, "%c %d %d", &operation, &a, &b) == 3) printf("%d\n", apply(operation, a, b));
  return 0;
}
