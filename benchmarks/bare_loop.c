// The least that it can cost to check inputs on a harness. It reads them from standard input, each
// behind a 32-bit length, runs each in a buffer of its size, and prints the seconds that took.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(void) {
  static uint8_t all[64 << 20];
  size_t total = fread(all, 1, sizeof all, stdin);
  struct timespec began, ended;
  clock_gettime(CLOCK_MONOTONIC, &began);
  uint32_t size;
  for (size_t at = 0; at < total; at += sizeof size + size) {
    memcpy(&size, all + at, sizeof size);
    uint8_t *copy = memcpy(malloc(size), all + at + sizeof size, size);
    LLVMFuzzerTestOneInput(copy, size);
    free(copy);
  }
  clock_gettime(CLOCK_MONOTONIC, &ended);
  printf("%f\n", (double)(ended.tv_sec - began.tv_sec) + (ended.tv_nsec - began.tv_nsec) / 1e9);
  return 0;
}
