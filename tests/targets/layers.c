// A program, and two libraries under it. Only the inner one writes the byte that `decode` tests, so
// MSan reports a false use-of-uninitialized-value in decode unless that library is instrumented.
//
//   INNER   the library that writes     OUTER   the library that calls it
//   (none)  the program, which calls OUTER for the input Z, or for every input if $ALWAYS is set
#if defined(INNER)
void inner_fill(char *byte) { *byte = 1; }
#elif defined(OUTER)
void inner_fill(char *byte);
void outer_fill(char *byte) { inner_fill(byte); }
#else
#include "drive.h"

void outer_fill(char *byte);

APART static void decode(void) {
  char *byte = malloc(1);
  outer_fill(byte);
  if (*byte) sink++;
  free(byte);
}

static void parse(const uint8_t *data, size_t size) {
  if (getenv("ALWAYS") || (size && data[0] == 'Z')) decode();
}
#endif
