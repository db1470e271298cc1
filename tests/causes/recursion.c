// Two functions that call themselves without end. The stack runs out in them, or in a callee.
// CLEAN "r\x00\x00" "d\x04\x00"
#include "harness.h"

static void trace(int node, int verbose) {
  char line[200];
  if (verbose) snprintf(line, sizeof line, "at %d", node);
  if (verbose > 1) fputs(line, stdout);
}

static int root_depth(int node, int verbose) {
  trace(node, verbose);
  if (node == 0) return 0;
  // BUG stack-overflow in root_depth: "r\x01\x00" "r\x02\x01" "r\x03\x02"
  int depth = root_depth(node % 3 + 1, verbose);
  trace(depth, verbose);
  return depth + 1;
}

static void count_down(unsigned left, int verbose) {
  // BUG stack-overflow in count_down: "d\x01\x00" "d\x07\x01"
  if (left != 0) count_down(left - 2, verbose);
  printf("%u\n", left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 2 && data[0] == 'r') printf("%d\n", root_depth(data[1], data[2]));
  if (size > 2 && data[0] == 'd') count_down(data[1], data[2]);
  return 0;
}
