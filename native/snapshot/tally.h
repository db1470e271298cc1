// Why inputs go to a fork, how many do, and when to stop trying snapshots for a while.
// sidecar/bindings/snapshot.py mirrors this, and has the words for each reason.
#pragma once

#include "common/base.h"

enum sc_reason {
  SC_NO_REASON,
  // Of one run.
  SC_FOR_THREAD,
  SC_FOR_PROCESS,
  SC_FOR_FILE,
  SC_FOR_DESCRIPTOR,
  SC_FOR_MEMORY,
  SC_FOR_SIGNAL,
  SC_FOR_WAIT,
  SC_FOR_LIMIT,
  SC_FOR_PROC,
  SC_FOR_CALL,
  SC_FOR_DEATH,
  SC_FOR_CRASH,
  SC_FOR_TIME,
  SC_FOR_PREFIX,
  // Of every run from then on.
  SC_FOR_KERNEL,
  SC_FOR_PROCESSOR,
  SC_FOR_START_UP,
  SC_FOR_DIFFERENCE,
  SC_FOR_PERSISTENCE,
  SC_FOR_SHARED_INPUT,
  SC_REASONS
};

struct sc_snapshot_tally {
  uint64_t snapshots;          // inputs that a snapshot's run finished
  uint64_t forks[SC_REASONS];  // and the others
  uint64_t call;               // the number of the last call that was SC_FOR_CALL
};

// A refused run is wasted, so a program that is always refused is tried ever more rarely.
struct sc_backoff {
  enum sc_reason reason;  // the latest
  uint32_t streak, skips;
  bool has_ended, repeats_prefix;
};

// Returns whether the runner is to end. A snapshot after the prefix holds more that cannot be
// changed, so one before it may do where that will not.
static inline bool sc_back_off(struct sc_backoff *backoff, enum sc_reason reason) {
  backoff->reason = reason;
  backoff->streak = (uint32_t)sc_min(backoff->streak + 1, 14);
  backoff->skips = (1u << backoff->streak) / 32;
  bool may_be_prefix = reason == SC_FOR_MEMORY || reason == SC_FOR_DEATH;
  if (!backoff->repeats_prefix &&
      (reason == SC_FOR_START_UP || (may_be_prefix && backoff->streak > 3))) {
    backoff->reason = SC_FOR_PREFIX;
    return backoff->repeats_prefix = true;
  }
  return backoff->has_ended = reason >= SC_FOR_KERNEL;
}

// Tells whether to try the next input, and counts it if not.
static inline bool sc_is_worth_trying(struct sc_backoff *backoff) {
  if (backoff->has_ended) return false;
  if (!backoff->skips) return true;
  backoff->skips--;
  return false;
}
