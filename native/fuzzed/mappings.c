#include "fuzzed/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#define MAX_MAPPINGS 3  // the state, the coverage map and the prefix's edges

static struct {
  void *start;
  size_t size;
} mappings[MAX_MAPPINGS];
static size_t count;

void sc_lend_to_forks(bool lends) {
  for (size_t i = 0; i < count; i++) {
    madvise(mappings[i].start, mappings[i].size, lends ? MADV_DOFORK : MADV_DONTFORK);
  }
}

void sc_keep_from_forks(void *start, size_t size) {
  mappings[count].start = start, mappings[count++].size = size;
  sc_lend_to_forks(false);
}

void *sc_map_shared(size_t size) {
  size_t page = (size_t)getpagesize(), whole = sc_round_up(size, page) + 2 * page;
  char *start = mmap(NULL, whole, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return NULL;
  sc_keep_from_forks(start, whole);
  return mprotect(start + page, size, PROT_READ | PROT_WRITE) ? NULL : start + page;
}
