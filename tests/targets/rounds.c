// For afl-cc. Appends a line to $START_LOG before __AFL_INIT; with LOOP, ends after three inputs.
// The input H is a heap-buffer-overflow in overflow.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static void overflow(void) {
  volatile char *volatile block = malloc(10);
  block[10] = 1;
  free((void *)block);
}

int main(void) {
  FILE *log = getenv("START_LOG") ? fopen(getenv("START_LOG"), "a") : NULL;
  if (log) fputs("started\n", log), fclose(log);
  __AFL_INIT();
#ifdef LOOP
  while (__AFL_LOOP(3))
#endif
  {
    char first;
    if (read(STDIN_FILENO, &first, 1) == 1 && first == 'H') overflow();
  }
  return 0;
}
