// One bad index lands in the same object, in a red zone, before the block or in no mapping.
// CLEAN "3"
#include "harness.h"

struct table {
  int cells[8];
  int total;
};

static int cell(const struct table *table, long index) {
  // BUG heap-buffer-overflow in cell (asan, msan): "8" "9" "-1" "1000000000000" "-9000000000000"
  return table->cells[index] > 0 && puts("set");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char line[32] = {0};
  memcpy(line, data, size < 31 ? size : 31);
  struct table *table = calloc(1, sizeof *table);
  table->cells[size % 8] = 1;
  printf("%d\n", cell(table, atol(line)));
  free(table);
  return 0;
}
