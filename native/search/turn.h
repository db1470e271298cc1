// The state of one turn of the search. It lies in shared memory, and so outlasts each child.
#pragma once

#include "search/area.h"

#define MAX_EDITS 384

// Replaces `removed` bytes with `added` ones. Those beyond `bytes` are zero.
struct edit {
  uint32_t offset, removed, added;
  uint8_t bytes[SC_COMPARED];
};

struct sc_work {
  uint32_t size;    // of `input`
  bool is_suspect;  // the input is worth a check if it passes the focus
  uint32_t round, index, tries;
  bool improved;

  struct sc_operands best;  // the comparison that is being solved, as the seed leaves it
  uint32_t best_at;         // in the log
  int64_t slope, step;
  double best_amount;

  uint32_t edit_count;
  struct edit edits[MAX_EDITS];
  uint64_t digests[SC_PROBES];
  uint8_t original[SC_SEED_BYTES];  // the seed as it was given
};

_Static_assert(sizeof(struct sc_work) <= SC_WORK_BYTES, "");

extern struct sc_area *sc_area;
#define area sc_area
#define work (*(struct sc_work *)sc_area->scratch)

static inline uint32_t sc_seed_size(void) {
  return (uint32_t)sc_min(area->order.size, SC_SEED_BYTES);
}

static inline uint32_t sc_position_count(void) {
  return (uint32_t)sc_min(area->order.position_count, SC_POSITIONS);
}

static inline bool sc_passed_focus(void) { return area->trace.probes[SC_FOCUS].passes; }
static inline uint32_t sc_logged(void) { return (uint32_t)sc_min(area->trace.logged, SC_LOGGED); }

uint64_t sc_random(uint64_t below);
