// Looks at something outside itself before it reads its input, and logs what it saw after that.
// $FIRST names what: the clock, shared memory, a file, random bytes, or only the locale. With
// `heap` it holds much memory by then, and with `loop` it never gets that far.
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static volatile long *runs;

__attribute__((constructor)) static void start(void) {
  runs = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
  const char *first = getenv("FIRST");
  setlocale(LC_ALL, "C.UTF-8");
  long seen = (long)__rdtsc();  // which no snapshot notices, so this tells whether it ran again
  struct timespec now = {0};
  struct stat log = {0};
  char *early = strcmp(first, "heap") ? NULL : malloc(100000), *more = early ? malloc(100000) : NULL;
  if (!strcmp(first, "clock")) clock_gettime(CLOCK_MONOTONIC, &now), seen = now.tv_nsec;
  if (!strcmp(first, "shared")) seen = ++*runs;
  if (!strcmp(first, "file")) stat(argv[1], &log), seen = log.st_size;
  if (!strcmp(first, "random") && getrandom(&seen, sizeof seen, 0) < 0) abort();
  char byte = 0;
  while (!strcmp(first, "loop")) __asm__ volatile("");
  if (read(0, &byte, 1) < 0) abort();
  free(more), free(early);  // which moves the break below where it was
  dprintf(open(argv[1], O_WRONLY | O_APPEND | O_CREAT, 0600), "%ld\n", seen);
}
