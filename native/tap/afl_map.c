#include "tap/afl_map.h"

#include <string.h>

// The segment is 8 MiB whatever the map's size, but afl-fuzz clears only the real map before a
// run. So we mark the segment, and the first mark that survives a run is the map's end. The last
// block stays unmarked, as newer releases keep words of their own there.
#define MARK UINT64_C(0x5ca1ab1e0ddba115)

// afl-fuzz clears the CmpLog headers, which open their segment, just before each CmpLog run, and
// only such a run sets them. These many bytes are headers in every release.
#define CMPLOG_HEADERS (128u << 10)
// Where no CmpLog run ever logs anything, stop searching the headers after each run.
#define EAGER_SEARCHES 100000

static uint64_t *mark_at(const struct sc_afl_map *map, size_t offset) {
  return offset + 2 * SC_BLOCK <= map->segment.size ? (uint64_t *)(map->segment.base + offset)
                                                    : NULL;
}

bool sc_afl_map_open(struct sc_afl_map *map) {
  map->segment = sc_attach_segment("__AFL_SHM_ID", true);
  if (!map->segment.base) return false;
  uint64_t *mark;
  for (size_t offset = SC_BLOCK; (mark = mark_at(map, offset)); offset += SC_BLOCK) *mark = MARK;
  map->cmplog = sc_attach_segment("__AFL_CMPLOG_SHM_ID", false);
  if (map->cmplog.size < CMPLOG_HEADERS) map->cmplog.base = NULL;
  return true;
}

static void measure(struct sc_afl_map *map) {
  map->size = map->segment.size / SC_BLOCK * SC_BLOCK;
  uint64_t *mark;
  for (size_t offset = SC_BLOCK; (mark = mark_at(map, offset)); offset += SC_BLOCK) {
    if (*mark != MARK) continue;
    map->size = sc_min(map->size, offset);
    *mark = 0;
  }
}

static const uint64_t *find_witness(const struct sc_afl_map *map) {
  const uint64_t *word = (const uint64_t *)map->cmplog.base;
  for (const uint64_t *end = word + CMPLOG_HEADERS / sizeof *word; word < end; word++) {
    if (*word) return word;
  }
  return NULL;
}

void sc_afl_map_before_run(struct sc_afl_map *map) {
  map->cmplog_possible = map->cmplog.base && (!map->witness || !*map->witness);
}

static bool was_cmplog_run(struct sc_afl_map *map) {
  if (!map->cmplog_possible) return false;
  bool cleared = map->witness != NULL;
  bool eager = cleared || map->fruitless_searches < EAGER_SEARCHES;
  if (eager || map->fruitless_searches % 1024 == 0) map->witness = find_witness(map);
  map->fruitless_searches = map->witness ? 0 : map->fruitless_searches + 1;
  return cleared || (eager && map->witness);
}

bool sc_afl_map_after_run(struct sc_afl_map *map) {
  if (SC_UNLIKELY(!map->size)) measure(map);
  return !was_cmplog_run(map);
}

bool sc_afl_map_rewritten(const struct sc_afl_map *map) {
  for (size_t i = 0; i < map->size; i++) {
    if (map->segment.base[i] != 1 && map->segment.base[i] != 128) return false;
  }
  return true;
}
