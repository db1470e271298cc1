// Makes a program of a harness: it runs the file that it is given, or standard input.
// tests/support/causes.py explains the comments in the programs.
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C"
#endif
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
  static uint8_t content[1 << 20];
  FILE *file = argc > 1 ? fopen(argv[1], "rb") : stdin;
  size_t size = fread(content, 1, sizeof content, file);
  uint8_t *data = (uint8_t *)malloc(size);
  LLVMFuzzerTestOneInput((uint8_t *)memcpy(data, content, size), size);
  free(data);
  return 0;
}
