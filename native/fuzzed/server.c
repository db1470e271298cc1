#include "fuzzed/server.h"

#include <unistd.h>

#include "fuzzed/children.h"
#include "fuzzed/coverage.h"
#include "fuzzed/instance.h"
#include "fuzzed/trial.h"

#define FORK_US 300  // about the least that a snapshot's run saves
#define MOST_CREDIT_US 1000000
#define REST_FOR_EACH_US 16  // of waste that no savings cover

static uint64_t rest_until_us;

// Sets a run that a fork must repeat against the time that others have saved. If that is less,
// snapshots rest.
static void note_waste(uint64_t began_us) {
  static uint64_t credit_us = MOST_CREDIT_US, snapshots;
  credit_us += (sc_fuzzed->tally.snapshots - snapshots) * FORK_US;
  credit_us = sc_min(credit_us, MOST_CREDIT_US);
  snapshots = sc_fuzzed->tally.snapshots;
  uint64_t now_us = sc_clock_us(CLOCK_MONOTONIC);
  uint64_t waste_us = sc_min(now_us - began_us, sc_timeout_ms() * 1000ul);  // it may be suspended
  uint64_t covered_us = sc_min(waste_us, credit_us);
  credit_us -= covered_us;
  rest_until_us = now_us + (waste_us - covered_us) * REST_FOR_EACH_US;
}

// Well below afl-fuzz's timeout, as a hang costs both.
static unsigned patience_ms(void) {
  unsigned timeout_ms = sc_timeout_ms();
  return (unsigned)sc_max(sc_min(timeout_ms / 2, 10), sc_max(timeout_ms / 8, 1));
}

static void fall_back(enum sc_reason reason) {
  if (reason == SC_FOR_CALL) sc_fuzzed->tally.call = (uint64_t)sc_fuzzed->last.number;
  if (sc_back_off(&sc_fuzzed->backoff, reason)) sc_end_runner();
  sc_fuzzed->tally.forks[sc_fuzzed->backoff.reason]++;
  sc_fuzzed_record(sc_fuzzed->backoff.has_ended);
}

static void await_request(void) {
  sc_fuzzed_record(false);
  if (!sc_receive(SC_REQUESTS_FD)) sc_fuzzed_record(true), _exit(1);
}

// Each of these two returns at the next request, or false at one that is left for a fork.
static bool serve_trial(void) {
  int status;
  enum sc_reason reason;
  bool is_done = sc_try(&status, &reason);
  if (reason) fall_back(reason);
  if (!is_done) return false;
  sc_fuzzed->tally.snapshots++;
  sc_fuzzed->backoff.streak = 0;
  if (!sc_answer_request(SC_ANSWERS_FD, status)) _exit(1);
  await_request();
  return true;
}

static bool serve_by_runner(void) {
  enum sc_reason reason = sc_start_runner();
  if (!reason) {
    reason = sc_run_in_runner(patience_ms);
    if (sc_fuzzed->began_us == SC_IDLE) return await_request(), true;  // it died between two runs
    note_waste(sc_fuzzed->began_us);
  }
  fall_back(reason);
  sc_forget_run();
  return false;
}

void sc_serve_requests(void) {
  while (sc_clock_us(CLOCK_MONOTONIC) >= rest_until_us && sc_is_worth_trying(&sc_fuzzed->backoff)) {
    if (!(sc_is_at_seeds() ? serve_trial() : serve_by_runner())) return;
  }
  sc_fuzzed->tally.forks[sc_fuzzed->backoff.reason]++;
  sc_fuzzed_record(false);
}
