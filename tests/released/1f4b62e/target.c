// The target of the recorded campaign. A bug's id follows from this file's name, its function's
// name and its line's text, and the recorded answers hold line numbers: do not edit it.
//
// An input starts with a word of four letters, which only the seeds know.
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Revision 2 mends `mended` and `relapse`, and revision 3 breaks `relapse` again.
#ifndef REVISION
#define REVISION 3
#endif

#define APART __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static volatile int sink, steps, runs;

APART static char *block(size_t size) {
  char *bytes = malloc(size);
  KEEP(bytes);
  return bytes;
}

APART static void overflow(volatile char *pair) { pair[2] = 1; }

APART static void stale(void) {
  char *gone = block(2);
  free(gone);
  sink = *(volatile char *)gone;
}

APART static void uninitialised(volatile char *pair) {
  if (pair[0]) sink = 1;
}

APART static void both_builds(volatile char *pair) {
  if (pair[__has_feature(address_sanitizer) ? 2 : 0]) sink = 2;
}

APART static void lose(void) {
  volatile char *lost = malloc(24);
  *lost = 1;
}

APART static void muted(volatile int large) { sink = large + 1; }

APART static void suppressed(volatile int bits) { sink = 1 << bits; }

APART static void mended(volatile char *pair) { pair[REVISION == 1 ? 3 : 1] = 1; }

APART static void relapse(volatile char *pair) { pair[REVISION == 2 ? 1 : 4] = 1; }

// Fails once, after other inputs in its process, by removing the file that FUSE names.
APART static void flaky(volatile char *pair) {
#if __has_feature(address_sanitizer)
  const char *fuse = getenv("FUSE");
  if (fuse && runs > 1 && unlink(fuse) == 0) pair[5] = 1;
#endif
}

APART static void hang(void) {
#if __has_feature(address_sanitizer)
  for (;;) sleep(1);
#endif
}

APART static void left(void) { steps += 1; }
APART static void right(void) { sink = steps += 1; }

// The seeds take each branch alone, so afl-fuzz never saves an input that takes both.
APART static void waiting(const uint8_t *data, volatile char *pair) {
  steps = 0;
  if (data[4] & 1) left();
  KEEP(data);
  if (data[5] & 1) right();
  pair[steps] = 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  runs += 1;
  if (size < 6) return 0;
  char *pair = block(2);
  if (!memcmp(data, "OVER", 4)) overflow(pair);
  if (!memcmp(data, "GONE", 4)) stale();
  if (!memcmp(data, "UNIN", 4)) uninitialised(pair);
  if (!memcmp(data, "BOTH", 4)) both_builds(pair);
  if (!memcmp(data, "LEAK", 4)) lose();
  if (!memcmp(data, "MUTE", 4)) muted(INT_MAX);
  if (!memcmp(data, "SUPP", 4)) suppressed(40);
  if (!memcmp(data, "MEND", 4)) mended(pair);
  if (!memcmp(data, "BACK", 4)) relapse(pair);
  if (!memcmp(data, "ONCE", 4)) flaky(pair);
  if (!memcmp(data, "HANG", 4)) hang();
  if (!memcmp(data, "WAIT", 4)) waiting(data, pair);
  free(pair);
  return 0;
}

int main(int argc, char **argv) {
  static uint8_t bytes[64];
  FILE *file = argc > 1 ? fopen(argv[argc - 1], "rb") : stdin;
  if (!file) return 2;
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return LLVMFuzzerTestOneInput(bytes, size);
}
