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
#include "fuzzed/runner.h"

#define START_MS 5000

jmp_buf sc_where_children_start;

struct child {
  pid_t pid;
  int fd;  // becomes readable when it ends; the runner's also when it hands back
};

static struct child runner = {0, -1}, stand_in = {0, -1};

void sc_leave_server(void) {
  syscall(SYS_close, runner.fd);
  syscall(SYS_close, stand_in.fd);
}

// Exits if there can be none, as AFL++'s own server does.
static pid_t fork_child(void) {
  pid_t server = getpid(), pid = NEXT(fork)();
  if (pid < 0) _exit(1);
  if (pid) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server) _exit(0);
  sc_leave_server();
  return 0;
}

static struct child watched(pid_t pid) {
  int fd = (int)syscall(SYS_pidfd_open, pid, 0);
  if (fd < 0) _exit(1);
  return (struct child){pid, fd};
}

static int end(struct child *child) {
  int status = 0;
  if (child->pid) kill(child->pid, SIGKILL);
  while (child->pid && waitpid(child->pid, &status, 0) < 0 && errno == EINTR) continue;
  syscall(SYS_close, child->fd);
  *child = (struct child){0, -1};
  return status;
}

// Returns false if the time runs out first.
static bool await(int fd, int limit_ms, bool heeds_stand_in) {
  struct pollfd fds[] = {{fd, POLLIN, 0}, {heeds_stand_in ? stand_in.fd : -1, POLLIN, 0}};
  while (poll(fds, 2, limit_ms) < 0 && errno == EINTR) continue;
  return fds[0].revents;
}

void sc_retire_stand_in(void) { end(&stand_in); }
void sc_end_runner(void) { end(&runner); }

void sc_renew_stand_in(void) {
  if (stand_in.pid && !await(stand_in.fd, 0, false)) return;
  end(&stand_in);
  pid_t pid = fork_child();
  if (!pid) {
    sigset_t all;
    sigfillset(&all);
    syscall(SYS_close, SC_REQUESTS_FD), syscall(SYS_close, SC_ANSWERS_FD);
    for (;;) sigsuspend(&all);
  }
  stand_in = watched(sc_fuzzed->stand_in = pid);
}

static bool hands_back(void) {
  int32_t word;
  return sc_receive(runner.fd, &word);
}

enum sc_reason sc_start_runner(void) {
  if (runner.pid && !await(runner.fd, 0, false)) return SC_NO_REASON;
  end(&runner);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return SC_FOR_START_UP;
  sc_fuzzed->last.reason = SC_FOR_START_UP;
  runner.fd = ends[0];
  sc_forget_run();
  if (!(runner.pid = fork_child())) sc_runner_prepare(ends[1]), longjmp(sc_where_children_start, 1);
  syscall(SYS_close, ends[1]);
  if (await(runner.fd, START_MS, false) && hands_back()) return SC_NO_REASON;
  end(&runner);
  return sc_fuzzed->last.reason;
}

enum sc_reason sc_run_in_runner(int limit_ms) {
  syscall(SYS_sendto, runner.fd, &(int32_t){0}, sizeof(int32_t), MSG_NOSIGNAL, NULL, 0);
  if (!await(runner.fd, limit_ms, limit_ms == SC_NO_LIMIT) &&
      (limit_ms != SC_NO_LIMIT || atomic_exchange(&sc_fuzzed->turn, SC_TIMED_OUT) == SC_RUNNING)) {
    return end(&runner), SC_FOR_WAIT;
  }
  return hands_back() ? SC_NO_REASON : (end(&runner), SC_FOR_DEATH);
}

int sc_run_in_fork(int limit_ms) {
  pid_t pid = fork_child();
  if (!pid) longjmp(sc_where_children_start, 1);
  struct child child = watched(pid);
  await(child.fd, limit_ms, limit_ms == SC_NO_LIMIT);
  return end(&child);
}
