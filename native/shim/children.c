#include "shim/children.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/batch.h"
#include "shim/observe.h"
#include "shim/reports.h"
#include "shim/runner.h"
#include "shim/state.h"
#include "shim/watch.h"

#define IN_CHILD UINT32_MAX  // in place of the next input

static bool is_threaded;
static int child_signals;
static sigset_t target_mask;
static struct sigaction target_on_child;

static struct sc_child runner = {.channel = -1};
static struct sc_backoff backoff;

void sc_children_prepare(bool threaded) {
  is_threaded = threaded;
  sigset_t only_child;
  sigemptyset(&only_child);
  sigaddset(&only_child, SIGCHLD);
  sigprocmask(SIG_BLOCK, &only_child, &target_mask);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &target_on_child);
  child_signals = signalfd(-1, &only_child, SFD_NONBLOCK | SFD_CLOEXEC);
  if (sc_shim.setup.fresh_start) backoff.reason = SC_FOR_START_UP, backoff.has_ended = true;
  // A harness or a loop has its own place to start from, and so has a build with __AFL_INIT.
  backoff.repeats_prefix = sc_shim.setup.style != SC_STYLE_MAIN || sc_shim.setup.deferred;
}

static pid_t fork_child(void) {
  pid_t server = getpid();
  // The runtimes' at-fork handlers cost more than most runs. They take the allocator's locks,
  // which is needed only if another thread might hold one.
  pid_t child = is_threaded ? fork() : _Fork();
  if (child < 0) sc_exit(126);
  if (child) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server) sc_exit(0);
  setpgid(0, 0);
  syscall(SYS_close, sc_shim.control);
  syscall(SYS_close, child_signals);
  if (runner.channel >= 0) syscall(SYS_close, runner.channel);
  sigaction(SIGCHLD, &target_on_child, NULL);
  sigprocmask(SIG_SETMASK, &target_mask, NULL);
  return 0;
}

// Each of these two returns the first input that is still to run.
static uint32_t run_in_fork(uint32_t first) {
  bool by_file = sc_shim.setup.style != SC_STYLE_HARNESS;
  sc_expect_child(first);
  if (by_file && sc_shim.request.observe) sc_watch_input();
  struct sc_child child = {.pid = fork_child(), .channel = -1};
  if (!child.pid && sc_shim.setup.fresh_start) sc_start_afresh();
  if (!child.pid) return IN_CHILD;
  uint32_t next = sc_record_outcome(sc_watch(&child, child_signals));
  if (sc_shim.request.observe) sc_shim.shared->input_read = !by_file || sc_input_was_read();
  return next;
}

// Returns false in the runner.
static bool start_runner(void) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) sc_exit(126);
  runner = (struct sc_child){.channel = ends[0]};
  if (!(runner.pid = fork_child()))
    return sc_become_runner(ends[1], !backoff.repeats_prefix), false;
  syscall(SYS_close, ends[1]);
  char byte;
  if (syscall(SYS_read, runner.channel, &byte, 1) != 1 && !sc_shim.shared->refusal) {
    sc_shim.shared->refusal = SC_FOR_DEATH;
  }
  return true;
}

static void end_runner(void) {
  syscall(SYS_close, runner.channel);  // at which an idle one exits
  runner.channel = -1, runner.pid = 0;
}

// Leaves in `refusal` whether that input needs a fork.
static uint32_t run_in_runner(uint32_t first) {
  struct sc_shared *shared = sc_shim.shared;
  shared->current = shared->first_input = sc_shim.first_input = first;
  shared->refusal = SC_NO_REASON;
  if (!runner.pid && !start_runner()) return IN_CHILD;
  syscall(SYS_sendto, runner.channel, "", 1, MSG_NOSIGNAL, NULL, 0);
  struct sc_outcome outcome = sc_watch(&runner, child_signals);
  uint32_t next = sc_current_input();
  if (runner.pid) return next;

  end_runner();
  if (runner.was_stopped) {
    sc_shim.first_input = (uint32_t)sc_min(sc_max(shared->first_input, first), next);
    return sc_record_outcome(outcome);
  }
  if (!shared->refusal) shared->refusal = SC_FOR_DEATH;
  return next;
}

static uint32_t run_with_snapshots(uint32_t first) {
  struct sc_shared *shared = sc_shim.shared;
  if (sc_is_worth_trying(&backoff)) {
    uint32_t next = run_in_runner(first);
    if (next == IN_CHILD) return next;
    shared->tally.snapshots += next - first;
    if (next > first) backoff.streak = 0;
    if (next > first && (!shared->refusal || next == sc_shim.request.count)) return next;
    uint32_t reason = shared->refusal;
    if (sc_back_off(&backoff, reason && reason < SC_REASONS ? reason : SC_FOR_DEATH)) end_runner();
    sc_report_rewind(shared->report_start);
    first = next;
  }
  uint32_t next = run_in_fork(first);
  if (next != IN_CHILD) shared->tally.forks[backoff.reason] += next - first;
  return next;
}

bool sc_run_batch(void) {
  struct sc_shared *shared = sc_shim.shared;
  sc_shim.request = shared->request;
  shared->slice_end_ms = sc_shim.slice_end_ms = sc_coarse_ms() + sc_shim.request.slice_ms;
  sc_collect_logs(true);  // of the start-up
  sc_report_rewind(0);
  shared->event_count = shared->report_start = 0;
  shared->cpu_us = 0;
  shared->warmup_ms = UINT32_MAX;
  shared->tally = (struct sc_snapshot_tally){0};

  bool snapshots = sc_shim.setup.snapshots && !sc_shim.request.thorough && !sc_shim.request.observe;
  uint64_t began_us = sc_clock_us(CLOCK_THREAD_CPUTIME_ID);
  uint32_t next = shared->done = 0;
  if (sc_source.advance && !sc_source.advance()) return false;
  do {
    next = snapshots ? run_with_snapshots(next) : run_in_fork(next);
    if (next == IN_CHILD) return true;
  } while (sc_may_start(next));
  shared->done = next;
  shared->cpu_us += sc_clock_us(CLOCK_THREAD_CPUTIME_ID) - began_us;
  return false;
}
