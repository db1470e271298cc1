// Appends each input, which is to be one line, to the file $WITNESS.BUILD, and then has the fault
// that the input's first byte chooses. Build it with -DBUILD='"name"'.
//
//   a to p  heap-buffer-overflow in bug_a to bug_p      M  use-of-uninitialized-value in undefined
//   w       writes a file, and aborts if it cannot      G  waits while the file $WITNESS.gate exists
//   F       writes a file until the disk is full, then aborts
//
// It does not start while the file $WITNESS.broken exists.
#include <fcntl.h>

#include "drive.h"

#define BUGS(X) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l) X(m) X(n) X(o) X(p)
#define DEFINE(letter)                    \
  APART static void bug_##letter(void) {  \
    char *volatile block = malloc(10);    \
    sink = block[10] + #letter[0];        \
    free(block);                          \
  }
#define CALL(letter) \
  if (data[0] == #letter[0]) bug_##letter();

#if __has_feature(address_sanitizer)
BUGS(DEFINE)
#endif

APART static void undefined(void) {
  char *block = malloc(10);
  KEEP(block);
  if (block[3]) sink++;
  free(block);
}

APART static void save(int times) {
  static char block[4096];
  int fd = creat("saved", 0600);
  while (times--) {
    if (write(fd, block, sizeof block) != sizeof block) abort();
  }
  close(fd);
}

static int exists(const char *suffix) {
  char path[4096];
  snprintf(path, sizeof path, "%s.%s", getenv("WITNESS"), suffix);
  return !access(path, F_OK);
}

__attribute__((constructor)) static void start(void) {
  if (exists("broken")) _exit(3);
}

static void parse(const uint8_t *data, size_t size) {
  char path[4096];
  if (!size) return;
  if (data[0] == 'G') usleep(1);  // a wait moves the input to a fork, which must not log it again
  snprintf(path, sizeof path, "%s.%s", getenv("WITNESS"), BUILD);
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  // One write, so that a kill leaves no half line.
  char line[65];
  size_t length = size < 64 ? size : 64;
  memcpy(line, data, length);
  line[length] = '\n';
  sink = write(fd, line, length + 1);
  close(fd);

  while (data[0] == 'G' && exists("gate")) usleep(2000);
  if (data[0] == 'M') undefined();
  if (data[0] == 'w') save(1);
  if (data[0] == 'F') save(1 << 18);
#if __has_feature(address_sanitizer)
  BUGS(CALL)
#endif
}
