#include "fuzzed/coverage.h"

#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/segment.h"
#include "fuzzed/mappings.h"

static struct sc_segment map;

// Shared, so that the snapshot leaves it alone.
static struct {
  size_t count;
  struct {
    uint32_t index;
    uint8_t hits;
  } edges[];
} *prefix;

bool sc_coverage_attach(size_t size) {
  map = sc_attach_segment("__AFL_SHM_ID", true);
  if (!map.base) return false;
  sc_keep_from_forks(map.base, map.size);
  map.size = sc_min(map.size, size);
  return (prefix = sc_map_shared(sizeof *prefix + map.size * sizeof *prefix->edges));
}

const void *sc_coverage_map(void) { return map.base; }

uint64_t sc_coverage_hash(int status) {
  return XXH3_64bits_withSeed(map.base, map.size, (uint64_t)status);
}

void sc_forget_run(void) {
  memset(map.base, 0, map.size);
  lseek(STDIN_FILENO, 0, SEEK_SET);
}

void sc_note_prefix(void) {
  prefix->count = 0;
  for (uint32_t index = 0; index < map.size; index++) {
    if (!map.base[index]) continue;
    prefix->edges[prefix->count].index = index;
    prefix->edges[prefix->count++].hits = map.base[index];
  }
}

void sc_replay_prefix(void) {
  for (size_t i = 0; i < prefix->count; i++)
    map.base[prefix->edges[i].index] = prefix->edges[i].hits;
}
