#include "fuzzed/trial.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fuzzed/children.h"
#include "fuzzed/coverage.h"

#define LIMIT_MS 1000
#define SHORTEST_TIMEOUT_US 5000  // that afl-fuzz accepts
#define CALIBRATION_RUNS 7        // of each seed, in a row
#define ROUNDS 8                  // after a mismatch, to tell a difference from chance
#define MOST_TRIALS 1000000       // should afl-fuzz never write its statistics

static char statistics[PATH_MAX];
static struct timespec written_before;
static uint64_t last_of_fork;  // its coverage and status
static unsigned trials, rests;

static struct timespec last_written(void) {
  struct stat file;
  return stat(statistics, &file) ? (struct timespec){0} : file.st_mtim;
}

void sc_trial_prepare(void) {
  snprintf(statistics, sizeof statistics, "%s/fuzzer_stats", getenv("__AFL_OUT_DIR"));
  written_before = last_written();
}

// afl-fuzz first writes its statistics when it has run all its seeds.
bool sc_is_trial(void) {
  if (trials >= MOST_TRIALS) return false;
  struct timespec written = last_written();
  bool is_new =
      written.tv_sec != written_before.tv_sec || written.tv_nsec != written_before.tv_nsec;
  trials = is_new && written.tv_sec ? MOST_TRIALS : trials + 1;
  return trials < MOST_TRIALS;
}

static enum sc_reason run_snapshot(int *status) {
  enum sc_reason reason = sc_start_runner();
  if (reason) return reason;
  sc_forget_run();
  sc_fuzzed->is_trial = true;
  reason = sc_run_in_runner(LIMIT_MS);
  sc_fuzzed->is_trial = false;
  *status = W_EXITCODE(sc_fuzzed->last.number, 0);
  return reason ?: sc_reason_to_fork(sc_fuzzed->last);
}

static uint64_t run_fork(int *status) {
  sc_forget_run();
  return sc_coverage_hash(*status = sc_run_in_fork(LIMIT_MS));
}

// Forks that agree among themselves, and snapshots that mostly do not agree with them.
static bool always_differs(void) {
  int status, mismatches = 0;
  for (int i = 0; i < ROUNDS; i++) {
    if (run_fork(&status) != last_of_fork || status == SIGKILL) return false;
  }
  for (int i = 0; i < ROUNDS; i++) {
    mismatches += !run_snapshot(&status) && sc_coverage_hash(status) != last_of_fork;
  }
  return mismatches > ROUNDS * 2 / 3;
}

static bool compare(int *status, enum sc_reason *reason) {
  uint64_t began_us = sc_clock_us(CLOCK_MONOTONIC);
  if ((*reason = run_snapshot(status))) return false;
  uint64_t of_snapshot = sc_coverage_hash(*status);
  if (of_snapshot != last_of_fork) {
    began_us = sc_clock_us(CLOCK_MONOTONIC);
    if ((last_of_fork = run_fork(status)) != of_snapshot) {
      if (always_differs()) *reason = SC_FOR_DIFFERENCE;
      return false;
    }
  }
  // Only afl-fuzz can tell whether that was too long, and it should time the program alone.
  bool is_quick = sc_clock_us(CLOCK_MONOTONIC) - began_us < SHORTEST_TIMEOUT_US;
  rests = is_quick ? 0 : CALIBRATION_RUNS - 1;
  return is_quick;
}

bool sc_try(int *status, enum sc_reason *reason) {
  *reason = SC_NO_REASON;
  if (rests) return rests--, false;
  if (compare(status, reason)) return true;
  sc_forget_run();
  return false;
}
