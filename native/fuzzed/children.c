#include "fuzzed/children.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/next.h"
#include "fuzzed/coverage.h"
#include "fuzzed/mappings.h"
#include "fuzzed/runner.h"

#define START_MS 5000
#define MOST_INTERRUPTS 100  // of one run, a millisecond apart

jmp_buf sc_where_children_start;

struct child {
  pid_t pid;
  int fd;  // becomes readable when it ends; the runner's also when it hands back
};

static struct child runner = {0, -1};

void sc_leave_server(void) {
  if (runner.fd >= 0) syscall(SYS_close, runner.fd);
}

static pid_t fork_child(void) {
  pid_t server = getpid(), pid = NEXT(fork)();
  if (pid) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server) _exit(0);
  sc_leave_server();
  return 0;
}

static int end(struct child *child) {
  int status = SIGKILL;
  if (child->pid > 0) kill(child->pid, SIGKILL);
  while (child->pid > 0 && waitpid(child->pid, &status, 0) < 0 && errno == EINTR) continue;
  syscall(SYS_close, child->fd);
  *child = (struct child){0, -1};
  return status;
}

// Returns false if the time runs out first.
static bool await(int fd, int limit_ms) {
  struct pollfd one = {fd, POLLIN, 0};
  while (poll(&one, 1, limit_ms) < 0 && errno == EINTR) continue;
  return one.revents;
}

void sc_end_runner(void) { end(&runner); }

enum sc_reason sc_start_runner(void) {
  if (runner.pid && !await(runner.fd, 0)) return SC_NO_REASON;
  end(&runner);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return SC_FOR_START_UP;
  sc_fuzzed->last.reason = SC_FOR_START_UP;
  runner.fd = ends[0];
  sc_forget_run();
  sc_lend_to_forks(true);
  if (!(runner.pid = fork_child())) sc_runner_prepare(ends[1]), longjmp(sc_where_children_start, 1);
  sc_lend_to_forks(false);
  sc_fuzzed->runner = runner.pid;
  syscall(SYS_close, ends[1]);
  if (await(runner.fd, START_MS) && sc_receive(runner.fd)) return SC_NO_REASON;
  end(&runner);
  return sc_fuzzed->last.reason;
}

// Returns false if a run does not heed its interrupts.
static bool await_runner(unsigned (*limit_ms)(void)) {
  uint64_t began_us = SC_IDLE;
  for (unsigned interrupts = 0;;) {
    uint64_t before_us = began_us, limit = limit_ms();
    if ((began_us = sc_fuzzed->began_us) != before_us) interrupts = 0;
    uint64_t age = began_us == SC_IDLE ? 0 : (sc_clock_us(CLOCK_MONOTONIC) - began_us) / 1000;
    if (age >= limit) {
      if (++interrupts > MOST_INTERRUPTS &&
          atomic_compare_exchange_strong(&sc_fuzzed->began_us, &began_us, SC_ABANDONED)) {
        return false;
      }
      sc_snapshot_interrupt(runner.pid);
    }
    if (await(runner.fd, age < limit ? (int)(limit - age) : 1)) return true;
  }
}

enum sc_reason sc_run_in_runner(unsigned (*limit_ms)(void)) {
  sc_fuzzed->began_us = sc_clock_us(CLOCK_MONOTONIC);
  syscall(SYS_sendto, runner.fd, &(int32_t){0}, sizeof(int32_t), MSG_NOSIGNAL, NULL, 0);
  if (!await_runner(limit_ms)) return end(&runner), SC_FOR_TIME;
  if (!sc_receive(runner.fd)) return end(&runner), SC_FOR_DEATH;
  return sc_reason_to_fork(sc_fuzzed->last);
}

int sc_run_in_fork(int limit_ms) {
  struct child child = {.pid = fork_child()};
  if (!child.pid) longjmp(sc_where_children_start, 1);
  child.fd = (int)syscall(SYS_pidfd_open, child.pid, 0);
  await(child.fd, limit_ms);
  return end(&child);
}
