// A macro's fault belongs to the line that uses it.
// CLEAN "\x01\x02+" "\x01p"
#include "harness.h"

#define POP() (stack[--depth])
#define REQUIRE(condition)                         \
  do {                                             \
    if (!(condition)) {                            \
      fprintf(stderr, "failed: %s\n", #condition); \
      abort();                                     \
    }                                              \
  } while (0)

static void run(int *stack, const uint8_t *code, size_t size) {
  int depth = 0;
  for (size_t i = 0; i < size; i++) {
    if (code[i] == 'p') {
      // BUG heap-buffer-overflow in run: "p" "\x01pp"
      printf("%d\n", POP());
    } else if (code[i] == '+' && depth > 0) {
      int right = POP();
      // BUG heap-buffer-overflow in run: "\x01+" "\x01\x02++"
      printf("%d\n", POP() + right);
      depth++;
    } else {
      // BUG ABRT in run: "12345" "123p456"
      REQUIRE(depth < 4);
      stack[depth++] = code[i];
    }
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int *stack = calloc(4, sizeof *stack);
  run(stack, data, size);
  free(stack);
  return 0;
}
