// A harness that works only after its own main has run, with one bug behind that.
//
//   H...   heap-buffer-overflow in overflow        any input, with -x   ABRT in main
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *volatile table;

__attribute__((noinline)) static void overflow(void) { table[256] = 1; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size && data[0] == 'H') overflow();
  if (size) table[data[0]]++;
  return 0;
}

int main(int argc, char **argv) {
  static uint8_t data[100];
  if (argc < 2) return 2;
  if (!strcmp(argv[1], "-x")) abort();
  table = calloc(256, 1);
  FILE *file = fopen(argv[1], "rb");
  LLVMFuzzerTestOneInput(data, fread(data, 1, sizeof data, file));
  fclose(file);
  return 0;
}
