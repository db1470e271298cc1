// Gives a target's `parse` the entry point that a macro chooses:
//
//   (none)       main reads the file that it is given, or else standard input
//   HARNESS      LLVMFuzzerTestOneInput; link with -fsanitize=fuzzer, or add WITH_MAIN
//   LOOP         __AFL_LOOP on standard input
//   SHARED_LOOP  __AFL_LOOP on AFL++'s shared-memory input
//   DEFERRED     adds __AFL_INIT to any main
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Keeps the optimiser from removing a function, an allocation or a read.
#define APART __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
static volatile long sink __attribute__((unused));

static void parse(const uint8_t *data, size_t size);

#ifdef HARNESS
#ifdef __cplusplus
extern "C"
#endif
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  parse(data, size);
  return 0;
}
#endif

#if !defined(HARNESS) || defined(WITH_MAIN)
#ifdef SHARED_LOOP
__AFL_FUZZ_INIT();
#else
static void parse_stream(int fd) {
  static uint8_t bytes[1 << 20];
  ssize_t size = read(fd, bytes, sizeof bytes);
  if (size <= 0) return;
  uint8_t *exact = (uint8_t *)malloc((size_t)size);
  memcpy(exact, bytes, (size_t)size);
  parse(exact, (size_t)size);
  free(exact);
}
#endif

int main(int argc, char **argv) {
#ifdef DEFERRED
  __AFL_INIT();
#endif
#if defined(SHARED_LOOP)
  const uint8_t *data = __AFL_FUZZ_TESTCASE_BUF;
  while (__AFL_LOOP(10000)) parse(data, __AFL_FUZZ_TESTCASE_LEN);
#elif defined(LOOP)
  while (__AFL_LOOP(10000)) parse_stream(STDIN_FILENO);
#else
  FILE *file = argc > 1 ? fopen(argv[argc - 1], "rb") : stdin;
  if (!file) return 2;
  parse_stream(fileno(file));
  if (file != stdin) fclose(file);
#endif
  return 0;
}
#endif
