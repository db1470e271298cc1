// Runs a harness on the file that it is given, with the fixes that FIXES names: ",one,another,".
//
// In a child that has run other inputs, MSan finds uninitialised memory beside a block by chance.
// AFTER_INPUT brings that about around small blocks, and puts "zeros" or "unset" bytes after the input.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixes.h"

#define MAX_INPUT (1 << 20)
#define MAX_CAUSES 100

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t bytes[2 * MAX_INPUT];
static int64_t size;

int fix_is_on(const char *cause) {
  static const char *said[MAX_CAUSES];
  int index = 0;
  while (said[index] && strcmp(said[index], cause)) index++;
  if (!said[index]) fprintf(stderr, "would act: %s\n", said[index] = cause);
  char word[80];
  snprintf(word, sizeof word, ",%s,", cause);
  return getenv("FIXES") && strstr(getenv("FIXES"), word);
}

int fits(int64_t offset, int64_t count) { return offset >= 0 && offset + count <= size; }

int peek16(int64_t offset) { return fits(offset, 2) ? bytes[offset] << 8 | bytes[offset + 1] : 0; }

uint8_t *padded(int64_t offset) { return bytes + (fits(offset, 0) ? offset : size); }

static void use_heap(void) {
  for (size_t each = 16; each <= 4096; each += 16) {
    void *volatile blocks[8];
    for (int index = 0; index < 8; index++) blocks[index] = malloc(each);
    for (int index = 0; index < 8; index++) free(blocks[index]);
  }
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 2;
  size = (int64_t)fread(bytes, 1, MAX_INPUT, file);
  fclose(file);
  const char *after = getenv("AFTER_INPUT");
  if (after) use_heap();
  uint8_t *data = malloc((size_t)size + (after ? MAX_INPUT : 0));
  if (after && !strcmp(after, "zeros")) memset(data + size, 0, MAX_INPUT);
  memcpy(data, bytes, (size_t)size);
  LLVMFuzzerTestOneInput(data, (size_t)size);
  free(data);
  return 0;
}
