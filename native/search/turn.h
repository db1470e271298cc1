// What the search's files share.
//
// A task makes one input and is called again once that has run, perhaps in another process. So a
// task is a function that goes on where it left off: TRY returns, and the next call jumps back
// there. Nothing lasts across a TRY but `area` and `work`, and no two may stand on one line.
#pragma once

#include "search/area.h"

#define TASK_BEGINS                 \
  switch (area->answer.resume_at) { \
    case 0:
#define TRY()                          \
  do {                                 \
    area->answer.resume_at = __LINE__; \
    return true;                       \
    case __LINE__:;                    \
  } while (0)
#define TASK_ENDS \
  }               \
  return false

#define MAX_EDITS 384
#define FIELD_SHAPES 7  // 8, 4 and 2 bytes in either order, and 1

// Replaces `removed` bytes with `added` ones. Those beyond `bytes` are zero.
struct edit {
  uint32_t offset, removed, added;
  uint8_t bytes[SC_COMPARED];
};

// Bytes of the input that are taken for one number.
struct field {
  uint32_t offset;
  uint8_t width;  // 0: there is none
  bool big_endian;
};

static inline struct field sc_shaped(uint32_t offset, uint32_t shape) {
  return (struct field){offset, (uint8_t)(8 >> shape / 2), shape % 2};
}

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

// The tasks. Each returns false when it has no more to try.
bool sc_taint(void), sc_infer(void), sc_solve(void), sc_push(void);

// edits.c. Lists what would make the logged comparisons go another way.
void sc_list_edits(void);

// mutate.c
uint32_t sc_seed_size(void);
uint32_t sc_position_count(void);
uint32_t sc_position(uint32_t index);  // in the seed; the start depends on the turn
uint64_t sc_random(uint64_t below);
void sc_from_seed(void);
void sc_adopt(void);  // the input becomes the seed
void sc_apply(const struct edit *edit);
void sc_scramble(bool extremes);
struct field sc_field(uint32_t number);  // FIELD_SHAPES for each position, of positions alone
uint64_t sc_get(const uint8_t *bytes, struct field field);
void sc_put(uint8_t *bytes, struct field field, uint64_t value);
void sc_add_to(struct field field, int64_t step);  // of the seed, giving the input

static inline bool sc_passed_focus(void) { return area->trace.probes[SC_FOCUS].passes; }
static inline uint32_t sc_logged(void) { return (uint32_t)sc_min(area->trace.logged, SC_LOGGED); }
