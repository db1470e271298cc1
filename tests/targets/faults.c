// One fault, or one thing that only looks like a fault, for each first byte.
//
//   H  heap-buffer-overflow in overflow           A  assertion-failure in insist
//   M  use-of-uninitialized-value in undefined    S  SEGV in stray
//   U  signed-integer-overflow in wrap            B  U, and then H
//   L  memory-leak in lose                        E  reads data[size] in peek
//   (empty)  reads data[0] in peek                b  H, but only after an `a` in the same process
//   O  insufficient-object-size, then heap-buffer-overflow, in in_plain_sight
//
// No bugs: `k` keeps a block for good, `x` exits with 1, `t` prints a report's text and exits
// with 1, `p` appends its pid to the file $RUN_LOG, `o` asks for more memory than there is,
// and `T` never ends.
#include <assert.h>

#include "drive.h"

APART static void overflow(void) {
  char *volatile block = malloc(10);  // hides its size from UBSan
  block[10] = 1;
  KEEP(block);
  free(block);
}

APART static void in_plain_sight(void) {
  char *block = malloc(10);
  KEEP(block);
  block[10 + sink % 1] = 1;
  KEEP(block);
  free(block);
}

APART static void undefined(void) {
  char *block = malloc(10);
  KEEP(block);
  if (block[3]) sink++;
  free(block);
}

APART static void wrap(void) {
  volatile int large = 0x7fffffff;
  sink = large + 1;
}

APART static void lose(void) {
  char *block = malloc(77);
  KEEP(block);
}

APART static void keep(void) {
  static void *volatile list;
  void **node = malloc(sizeof *node);
  *node = list;
  list = node;
}

APART static void insist(size_t size) { assert(size == 0); }
APART static void stray(void) { *(volatile long *)(sink % 1 + 4096) = 1; }
APART static void peek(const uint8_t *data, size_t index) { sink = data[index]; }

static void pretend(void) {
  for (int fd = 1; fd <= 2; fd++) {
    dprintf(fd,
            "==%d==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010\n"
            "    #0 0x1234  (/bin/true+0x1234)\n"
            "SUMMARY: AddressSanitizer: heap-use-after-free\n"
            "faults.c:1:1: runtime error: division by zero\n",
            getpid());
  }
  exit(1);
}

static void log_pid(void) {
  FILE *log = fopen(getenv("RUN_LOG"), "a");
  fprintf(log, "%d\n", getpid());
  fclose(log);
}

static void ask_too_much(void) {
  char *block = malloc((size_t)1 << 50);
  KEEP(block);
  free(block);
}

static void parse(const uint8_t *data, size_t size) {
  static int armed;
  static const uint8_t *volatile in_use;
  if (!size || data[0] == 'E') peek(data, size);
  if (!size) return;
  if (data[0] == 'a') armed = 1;
  if (data[0] == 'U' || data[0] == 'B') wrap();
  if (data[0] == 'H' || data[0] == 'B' || (data[0] == 'b' && armed)) overflow();
  if (data[0] == 'O') in_plain_sight();
  if (data[0] == 'M') undefined();
  if (data[0] == 'L') lose();
  if (data[0] == 'A') insist(size);
  if (data[0] == 'S') stray();
  if (data[0] == 'k') keep();
  if (data[0] == 'x' || data[0] == 't') in_use = data;  // or LSan finds it lost at exit
  if (data[0] == 'x') exit(1);
  if (data[0] == 't') pretend();
  if (data[0] == 'p') log_pid();
  if (data[0] == 'o') ask_too_much();
#ifndef NEVER_HANGS
  while (data[0] == 'T') sink++;
#endif
}
