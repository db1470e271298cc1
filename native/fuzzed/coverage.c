#include "fuzzed/coverage.h"

#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/segment.h"

static struct sc_segment map;

bool sc_coverage_attach(size_t size) {
  map = sc_attach_segment("__AFL_SHM_ID", true);
  map.size = sc_min(map.size, size);
  return map.base;
}

uint64_t sc_coverage_hash(int status) {
  return XXH3_64bits_withSeed(map.base, map.size, (uint64_t)status);
}

void sc_forget_run(void) {
  memset(map.base, 0, map.size);
  lseek(STDIN_FILENO, 0, SEEK_SET);
}
