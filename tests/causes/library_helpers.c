// Compiled twice: as a library of abort helpers, and as the program that calls them.
// LIBRARY
// CLEAN "a." "b."
#include <stdio.h>
#include <stdlib.h>

void base_quit(const char *text);
void base_insist(int value, const char *text);

#ifdef LIBRARY
void base_quit(const char *text) {
  fprintf(stderr, "%s\n", text);
  abort();
}

void base_insist(int value, const char *text) {
  if (!value) base_quit(text);
}
#else
#include "harness.h"

static void wrong_size(void) { base_quit("wrong size"); }

static void read_width(int width) {
  // BUG ABRT in read_width: "a0" "a0."
  if (width == '0') wrong_size();
  // BUG ABRT in read_width: "a9" "a9."
  base_insist(width != '9', "too wide");
}

static void read_height(int height) {
  // BUG ABRT in read_height: "b0" "b0."
  if (height == '0') wrong_size();
  printf("%d\n", height);
  // BUG ABRT in read_height: "b9" "b9."
  if (height == '9') base_quit("too high");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 1 && data[0] == 'a') read_width(data[1]);
  if (size > 1 && data[0] == 'b') read_height(data[1]);
  return 0;
}
#endif
