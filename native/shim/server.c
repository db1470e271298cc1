#include "shim/server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/batch.h"
#include "shim/child.h"
#include "shim/fatal.h"
#include "shim/observe.h"
#include "shim/opens.h"
#include "shim/reports.h"
#include "shim/runtime.h"
#include "shim/state.h"
#include "shim/watch.h"

#define MAX_FILE_BYTES (1u << 30)

static int child_signals;
static sigset_t target_mask;
static struct sigaction target_on_child;

static void write_file(const char *path, const char *text, size_t size) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  syscall(SYS_write, fd, text, size);
  syscall(SYS_close, fd);
}

// Records how a child ended. Returns the first input that is still to run.
static uint32_t record_outcome(struct sc_outcome outcome) {
  struct sc_shared *shared = sc_shim.shared;
  uint32_t first = sc_shim.first_input;
  uint32_t current = (uint32_t)sc_min(sc_max(shared->current, first), sc_shim.request.count);
  uint32_t position = sc_report_position();
  shared->cpu_us += outcome.cpu_us;
  shared->exit_status = (uint32_t)outcome.status;
  if (sc_source.failed && outcome.ending != SC_RETURNED) {
    sc_source.failed(outcome.ending == SC_SIGNALLED);
  }
  shared->warmup_ms = (uint32_t)sc_min(shared->warmup_ms, outcome.warmup_ms);
  if (current == sc_shim.request.count || (shared->retired && current > first)) return current;

  if (shared->stage == SC_NOT_STARTED) sc_exit(SC_EXIT_UNSTARTED);
  if (outcome.ending == SC_RETURNED && sc_shim.setup.style == SC_STYLE_HARNESS &&
      shared->stage < SC_CALLED) {
    if (current > first) return current;  // it never ran, and a new child may have the memory
    if (shared->stage == SC_NOT_CALLED) sc_exit(SC_EXIT_UNSTARTED);
    outcome.ending = SC_OUT_OF_MEMORY;
  }
  if (outcome.ending == SC_RETURNED &&
      (shared->stage == SC_CALLED_EXIT || outcome.status == sc_shim.setup.crash_status)) {
    outcome.ending = SC_EXITED;
    outcome.signal = outcome.status;
  }
  if (outcome.ending != SC_RETURNED || position != shared->report_start) {
    sc_add_event((struct sc_event){.input = current,
                                   .first_input = first,
                                   .ending = outcome.ending,
                                   .signal = (uint32_t)outcome.signal,
                                   .report_start = shared->report_start,
                                   .report_end = outcome.report_end,
                                   .stack_end = position});
  }
  shared->report_start = position;
  return current + 1;
}

// Forks children until the batch is over. Returns true in a child.
static bool run_batch(bool threaded) {
  struct sc_shared *shared = sc_shim.shared;
  sc_shim.request = shared->request;
  shared->slice_end_ms = sc_shim.slice_end_ms = sc_coarse_ms() + sc_shim.request.slice_ms;
  sc_collect_logs(true);  // of the start-up
  sc_report_rewind(0);
  shared->event_count = shared->report_start = 0;
  shared->cpu_us = 0;
  shared->warmup_ms = UINT32_MAX;

  pid_t server = getpid();
  uint64_t began_us = sc_clock_us(CLOCK_THREAD_CPUTIME_ID);
  uint32_t next = shared->done = 0;
  if (sc_source.advance && !sc_source.advance()) return false;
  do {
    shared->current = sc_shim.first_input = next;
    shared->retired = false;
    shared->stage = SC_NOT_CALLED;
    bool by_file = sc_shim.setup.style != SC_STYLE_HARNESS;
    if (by_file) sc_deliver(next);
    if (by_file && sc_shim.request.observe) sc_watch_input();
    // The runtimes' at-fork handlers cost more than most runs. They take the allocator's locks,
    // which is needed only if another thread might hold one.
    pid_t child = threaded ? fork() : _Fork();
    if (child < 0) sc_exit(126);
    if (!child) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != server) sc_exit(0);
      setpgid(0, 0);
      syscall(SYS_close, sc_shim.control);
      syscall(SYS_close, child_signals);
      sigaction(SIGCHLD, &target_on_child, NULL);
      sigprocmask(SIG_SETMASK, &target_mask, NULL);
      if (sc_shim.setup.fresh_start) sc_start_afresh();
      sc_child_start();
      return true;
    }
    next = record_outcome(sc_watch(child, child_signals));
    if (sc_shim.request.observe) shared->input_read = !by_file || sc_input_was_read();
  } while (sc_may_start(next));
  shared->done = next;
  shared->cpu_us += sc_clock_us(CLOCK_THREAD_CPUTIME_ID) - began_us;
  return false;
}

void sc_serve(void) {
  sc_runtime_pause_checks();
  sc_hold_opens();
  fflush(NULL);
  sc_catch_fatal_signals();
  if (sc_shim.is_fresh_child) {
    sc_child_start();
    sc_runtime_resume_checks();
    return;
  }

  if (sc_shim.setup.nice) setpriority(PRIO_PROCESS, 0, (int)sc_shim.setup.nice);
  if (sc_shim.setup.background) {
    // Priorities compare only within a session's scheduling group, so background work gets a
    // session of its own from the daemon, and lowers that group too.
    write_file("/proc/self/autogroup", "19", 2);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
  }
  // When memory runs out, the kernel is to take a check and not a fuzzer.
  write_file("/proc/self/oom_score_adj", "1000", 4);
  // A limit of 1, unlike 0, also keeps the kernel from piping a core to a slow handler.
  setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_FILE_BYTES, MAX_FILE_BYTES});
  signal(SIGXFSZ, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!sc_shim.setup.keep_stderr) dup2(STDOUT_FILENO, STDERR_FILENO);

  sigset_t only_child;
  sigemptyset(&only_child);
  sigaddset(&only_child, SIGCHLD);
  sigprocmask(SIG_BLOCK, &only_child, &target_mask);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &target_on_child);
  child_signals = signalfd(-1, &only_child, SFD_NONBLOCK | SFD_CLOEXEC);

  sc_spare_helpers();
  if (sc_source.attach) sc_source.attach(sc_shim.source_fd);
  DIR *tasks = opendir("/proc/self/task");
  uint32_t threads = tasks ? 0 : 1;
  for (struct dirent *task; tasks && (task = readdir(tasks));) threads += task->d_name[0] != '.';
  if (tasks) closedir(tasks);
  sc_shim.shared->threads = threads;
  prctl(PR_SET_PDEATHSIG, 0);  // from here on we outlive the daemon long enough to clean up
  do {
    char byte = 0;
    if (syscall(SYS_sendto, sc_shim.control, &byte, 1, MSG_NOSIGNAL, NULL, 0) != 1) sc_quit();
    long got;
    while ((got = syscall(SYS_read, sc_shim.control, &byte, 1)) < 0 && errno == EINTR) continue;
    if (got != 1) sc_quit();
  } while (!run_batch(threads > 1));
  sc_runtime_resume_checks();
}
