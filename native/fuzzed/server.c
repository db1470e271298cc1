#include "fuzzed/server.h"

#include <signal.h>
#include <unistd.h>

#include "fuzzed/children.h"
#include "fuzzed/coverage.h"
#include "fuzzed/trial.h"

static void fall_back(enum sc_reason reason) {
  if (reason == SC_FOR_CALL) sc_fuzzed->tally.call = (uint64_t)sc_fuzzed->last.number;
  if (sc_back_off(&sc_fuzzed->backoff, reason)) sc_end_runner();
  if (sc_fuzzed->backoff.has_ended) sc_retire_stand_in();
  sc_fuzzed->tally.forks[sc_fuzzed->backoff.reason]++;
  sc_fuzzed_record(sc_fuzzed->backoff.has_ended);
}

static void answer(int status) {
  if (!sc_send(SC_ANSWERS_FD, status)) _exit(1);
}

static void await_request(void) {
  int32_t was_killed;
  sc_fuzzed_record(false);
  if (!sc_receive(SC_REQUESTS_FD, &was_killed)) sc_fuzzed_record(true), _exit(1);
  if (was_killed) sc_retire_stand_in();
}

// Each of these two returns at the next request, or false if it leaves this one as it was.
static bool serve_trial(void) {
  int status;
  enum sc_reason reason;
  bool is_done = sc_try(&status, &reason);
  if (reason) fall_back(reason);
  if (!is_done) return false;
  sc_fuzzed->tally.snapshots++;
  sc_fuzzed->backoff.streak = 0;
  answer(sc_fuzzed->stand_in);
  answer(status);
  await_request();
  return true;
}

static bool serve_by_runner(void) {
  struct sc_fuzzed *shared = sc_fuzzed;
  enum sc_reason reason = sc_start_runner();
  if (reason) return fall_back(reason), sc_forget_run(), false;
  shared->turn = SC_RUNNING;
  shared->has_new_request = false;
  answer(shared->stand_in);
  reason = sc_run_in_runner(SC_NO_LIMIT);
  if (shared->has_new_request) return sc_retire_stand_in(), true;

  if (reason == SC_FOR_WAIT) {
    answer(SIGKILL);
  } else if (shared->turn == SC_RUNNING) {
    fall_back(reason ?: sc_reason_to_fork(shared->last));
    sc_forget_run();
    answer(sc_run_in_fork(SC_NO_LIMIT));
  }
  await_request();
  return true;
}

void sc_serve_requests(void) {
  while (sc_is_worth_trying(&sc_fuzzed->backoff)) {
    sc_renew_stand_in();
    if (!(sc_is_trial() ? serve_trial() : serve_by_runner())) return;
  }
  sc_fuzzed->tally.forks[sc_fuzzed->backoff.reason]++;
  sc_fuzzed_record(false);
}
