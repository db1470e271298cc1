// Functions of libc whose writes MSan does not see, made here of functions that it intercepts.
// They are weak and linked last, so a program's own come first.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define REPLACES __attribute__((weak, visibility("default")))

// Through these, the compiler can neither inline a call nor fortify it.
static void *(*volatile fill)(void *, int, size_t) = memset;
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

REPLACES void replace_arc4random_buf(void *buffer, size_t size) __asm__("arc4random_buf");
REPLACES void replace_explicit_bzero(void *buffer, size_t size) __asm__("explicit_bzero");
REPLACES size_t replace_strlcpy(char *to, const char *from, size_t size) __asm__("strlcpy");
REPLACES size_t replace_strlcat(char *to, const char *from, size_t size) __asm__("strlcat");

void replace_arc4random_buf(void *buffer, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t got = getrandom((char *)buffer + done, size - done, 0);
    if (got < 0 && errno != EINTR) abort();
    if (got > 0) done += (size_t)got;
  }
}

void replace_explicit_bzero(void *buffer, size_t size) { fill(buffer, 0, size); }

size_t replace_strlcpy(char *to, const char *from, size_t size) {
  size_t length = strlen(from);
  if (!size) return length;
  size_t kept = length < size ? length : size - 1;
  copy(to, from, kept);
  fill(to + kept, 0, 1);
  return length;
}

size_t replace_strlcat(char *to, const char *from, size_t size) {
  size_t used = strnlen(to, size);
  return used + replace_strlcpy(to + used, from, size - used);
}
