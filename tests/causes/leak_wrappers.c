// Three callers leak through two layers of wrappers, in a build without frame pointers.
// FLAGS -fomit-frame-pointer
// CLEAN "S." "Y." "R."
#include "harness.h"

__attribute__((noinline)) void *obj_malloc(size_t size) {
  void *block = malloc(size);
  if (!block) exit(2);
  return block;
}

__attribute__((noinline)) void *obj_zalloc(size_t size) { return memset(obj_malloc(size), 0, size); }

static void read_sections(size_t size, int valid) {
  // BUG memory-leak in read_sections: "S!" "S!longer"
  char *sections = obj_malloc(size);
  if (valid) free(sections);
}

static void read_symbols(size_t size, int valid) {
  // BUG memory-leak in read_symbols: "Y!" "Y!longer" "Y!longer still"
  char *symbols = obj_zalloc(size);
  if (valid) free(symbols);
}

static void read_relocations(size_t size, int valid) {
  // BUG memory-leak in read_relocations: "R!" "R!longer"
  char *relocations = obj_zalloc(size);
  if (valid) free(relocations);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'S') read_sections(size, data[1] != '!');
  if (data[0] == 'Y') read_symbols(size, data[1] != '!');
  if (data[0] == 'R') read_relocations(size, data[1] != '!');
  return 0;
}
