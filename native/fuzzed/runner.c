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
  if (syscall(SYS_write, server, &(int32_t){0}, sizeof(int32_t)) < 0 || !sc_receive(server))
    _exit(0);
}

static void await_input(struct sc_run_end last) {
  struct sc_fuzzed *shared = sc_fuzzed;
  shared->last = last;
  if (last.how == SC_NO_RUN_YET || sc_reason_to_fork(last) || shared->is_trial) return hand_back();
  uint64_t began_us = shared->began_us;
  if (began_us == SC_ABANDONED ||
      !atomic_compare_exchange_strong(&shared->began_us, &began_us, SC_IDLE)) {
    _exit(0);
  }
  if (!sc_answer_request(answers, W_EXITCODE(last.number, 0))) _exit(0);
  shared->tally.snapshots++;
  shared->backoff.streak = 0;
  sc_fuzzed_record(false);
  if (!sc_receive(requests)) _exit(0);
  shared->began_us = sc_clock_us(CLOCK_MONOTONIC);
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

static bool repeats(struct sc_run_end end) { return sc_reason_to_fork(end); }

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
  sc_snapshot_take(&(struct sc_host){between_runs, fail, repeats, .reports = -1,
                                     .skips_prefix = !sc_fuzzed->backoff.repeats_prefix,
                                     .coverage = sc_coverage_map()});
}
