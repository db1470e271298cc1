// A main for a libFuzzer harness, in place of -fsanitize=fuzzer. It runs each file that it is
// given, in one process.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

// For a custom mutator to link. Nothing calls it.
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most) {
  (void)data, (void)most;
  return size;
}
#ifdef __cplusplus
}
#endif

static int running;

static void report_exit(void) {
  if (running) fputs("ERROR: harness: fuzz target exited\n", stderr);
}

int main(int argc, char **argv) {
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
  atexit(report_exit);
  for (int i = 1; i < argc && strcmp(argv[i], "-ignore_remaining_args=1"); i++) {
    if (argv[i][0] == '-') continue;
    FILE *file = fopen(argv[i], "rb");
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    // The block ends where the input does, so that a sanitizer sees a read past it.
    uint8_t *block = size < 0 ? NULL : (uint8_t *)malloc(size ? (size_t)size : 1);
    if (!block || fseek(file, 0, SEEK_SET) || fread(block, 1, (size_t)size, file) != (size_t)size) {
      perror(argv[i]);
      return 126;
    }
    fclose(file);
    running = 1;
    LLVMFuzzerTestOneInput(block + !size, (size_t)size);
    running = 0;
    free(block);
  }
  return 0;
}
