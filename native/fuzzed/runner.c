#include "fuzzed/runner.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzzed/coverage.h"
#include "fuzzed/state.h"

static int server, requests, answers;
static bool is_due;  // to take the snapshot

// Programs count on the low numbers.
static int high_copy(int fd) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  int copy = fcntl(fd, F_DUPFD_CLOEXEC, (int)sc_min(limit.rlim_cur * 3 / 4, 900));
  if (copy < 0) _exit(126);
  return copy;
}

static void hand_back(void) {
  int32_t word;
  if (!sc_send(server, 0) || !sc_receive(server, &word)) _exit(0);
}

static bool change_turn(enum sc_turn from, enum sc_turn to) {
  return atomic_compare_exchange_strong(&sc_fuzzed->turn, &from, to);
}

static void await_input(struct sc_run_end last) {
  struct sc_fuzzed *shared = sc_fuzzed;
  shared->last = last;
  if (last.how == SC_NO_RUN_YET || sc_reason_to_fork(last) || shared->is_trial ||
      !change_turn(SC_RUNNING, SC_IDLE)) {
    return hand_back();
  }
  shared->tally.snapshots++;
  shared->backoff.streak = 0;
  sc_fuzzed_record(false);
  int32_t was_killed;
  if (!sc_send(answers, W_EXITCODE(last.number, 0)) || !sc_receive(requests, &was_killed)) _exit(0);
  if (was_killed || !change_turn(SC_IDLE, SC_RUNNING)) {
    shared->has_new_request = true;
    return hand_back();
  }
  sc_send(answers, shared->stand_in);
}

static void between_runs(struct sc_run_end last) {
  if (last.how == SC_NO_RUN_YET) sc_note_prefix();
  await_input(last);
  sc_replay_prefix();
}

static void fail(enum sc_reason reason) {
  sc_fuzzed->last.reason = reason;
  _exit(0);
}

void sc_runner_prepare(int to_server) {
  is_due = true;
  server = high_copy(to_server);
  requests = high_copy(SC_REQUESTS_FD);
  answers = high_copy(SC_ANSWERS_FD);
  syscall(SYS_close, to_server);
}

void sc_runner_start(void) {
  if (!is_due) return;
  is_due = false;
  sc_snapshot_take(&(struct sc_host){between_runs, fail, .reports = -1,
                                     .skips_prefix = !sc_fuzzed->backoff.repeats_prefix,
                                     .coverage = sc_coverage_map()});
}
