// Stands in for libFuzzer where that cannot be linked: it runs one file, or standard input.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_INPUT (64 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

// For a custom mutator to link. Nothing calls that.
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *, size_t size, size_t) { return size; }

__attribute__((weak)) int main(int argc, char **argv) {
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
  FILE *file = argc > 1 ? fopen(argv[argc - 1], "rb") : stdin;
  uint8_t *data = malloc(MAX_INPUT);
  if (!file || !data) {
    perror(argv[argc - 1]);
    return 2;
  }
  size_t size = fread(data, 1, MAX_INPUT, file);
  data = realloc(data, size ? size : 1);  // so that a sanitizer knows where the input ends
  LLVMFuzzerTestOneInput(data, size);
  free(data);
  return 0;
}
