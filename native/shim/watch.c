// Holds one child to its limits of time and memory, and leaves none of its processes behind.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/shim.h"

#define TICK_MS 20
#define STACK_GRACE_MS 1000  // for a runtime to print the stack of a run that timed out
#define MAX_LISTED 512

static pid_t helpers[MAX_LISTED];
static size_t helper_count;

struct usage {
  bool runnable;
  uint64_t cpu_ms, resident_mb;
};

static bool read_text(const char *path, char *text, size_t room) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  long size = syscall(SYS_read, fd, text, room - 1);
  syscall(SYS_close, fd);
  text[size > 0 ? size : 0] = 0;
  return size > 0;
}

static struct usage read_usage(pid_t child) {
  char path[64], text[1024], state = 0;
  unsigned long user = 0, system = 0, pages = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", child);
  const char *after_name = read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
  if (after_name) {
    sscanf(
        after_name,
        ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lu %lu %*s %*s %*s %*s %*s %*s %*s %*s %lu",
        &state, &user, &system, &pages);
  }
  return (struct usage){state == 'R', (user + system) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK),
                        pages * (uint64_t)sysconf(_SC_PAGESIZE) >> 20};
}

static size_t list_children(pid_t children[MAX_LISTED]) {
  char path[64], text[MAX_LISTED * 8], *cursor = text;
  snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
  read_text(path, text, sizeof text);
  size_t count = 0;
  for (pid_t pid;
       count < MAX_LISTED && (pid = (pid_t)strtol(cursor, &cursor, 10)) > 0 && *cursor == ' ';) {
    children[count++] = pid;
  }
  return count;
}

void sc_spare_helpers(void) { helper_count = list_children(helpers); }

static pid_t *find_helper(pid_t pid) {
  for (size_t i = 0; i < helper_count; i++) {
    if (helpers[i] == pid) return &helpers[i];
  }
  return NULL;
}

// As subreaper we inherit whatever the child started, even in another session.
static void kill_descendants(void) {
  for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
    if (reaped) {
      pid_t *helper = find_helper(reaped);
      if (helper) *helper = 0;
      continue;
    }
    pid_t children[MAX_LISTED], stray = 0;
    for (size_t i = list_children(children); i--;) {
      if (!find_helper(children[i]) && !kill(children[i], SIGKILL)) stray = children[i];
    }
    if (!stray) return;
    waitpid(stray, NULL, __WALL);
  }
}

void sc_quit(int status) {
  helper_count = 0;
  kill_descendants();
  sc_exit(status);
}

struct meter {
  uint32_t first, input;
  uint64_t charged_ms, last_ms, last_cpu_ms;
};

// An input is charged the CPU time that it used and the time that it slept, never the time that it
// waited for a CPU. So a busy machine makes no timeouts.
static enum sc_ending check_limits(struct meter *meter, pid_t child) {
  const struct sc_request *request = &sc_shim.request;
  struct usage usage = read_usage(child);
  uint64_t now_ms = sc_coarse_ms(),
           cpu_ms = usage.cpu_ms - sc_min(meter->last_cpu_ms, usage.cpu_ms);
  uint64_t slept_ms = usage.runnable ? 0 : sc_min(now_ms - meter->last_ms, 2 * TICK_MS);
  uint32_t input = sc_shim.shared->current;
  meter->charged_ms = input == meter->input ? meter->charged_ms + sc_max(cpu_ms, slept_ms) : 0;
  meter->input = input;
  meter->last_ms = now_ms;
  meter->last_cpu_ms = usage.cpu_ms;

  uint64_t limit_ms = request->timeout_ms + (input == meter->first ? request->warmup_ms : 0);
  if (usage.resident_mb > request->memory_mb) return SC_OUT_OF_MEMORY;
  return meter->charged_ms > limit_ms ? SC_TIMED_OUT : SC_RETURNED;
}

static void wait_a_tick(pid_t child, int child_signals) {
  struct pollfd fds[] = {{child_signals, POLLIN, 0}, {sc_shim.control, POLLIN, 0}};
  poll(fds, 2, TICK_MS);
  if (fds[1].revents) {  // the daemon sends nothing in mid-batch, so it has gone
    kill(child, SIGKILL);
    kill(-child, SIGKILL);
    sc_quit(0);
  }
  struct signalfd_siginfo ignored;
  syscall(SYS_read, child_signals, &ignored, sizeof ignored);
}

static uint64_t microseconds(struct timeval time) {
  return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

struct sc_watched sc_watch(pid_t child, int child_signals) {
  uint32_t first = sc_shim.first_input;
  struct meter meter = {.first = first, .input = first, .last_ms = sc_coarse_ms()};
  struct sc_watched watched = {.ending = SC_RETURNED, .warmup_ms = UINT32_MAX};
  uint64_t first_ms = 0, kill_at_ms = UINT64_MAX;
  bool stopped = false;
  struct rusage usage = {0};
  int status = 0;

  for (;;) {
    wait_a_tick(child, child_signals);
    pid_t changed = wait4(child, &status, WNOHANG | WUNTRACED, &usage);
    if (changed < 0 || (changed && !WIFSTOPPED(status))) break;
    uint64_t now_ms = sc_coarse_ms();
    if (changed) {  // a persistent loop's way to say that it has finished
      stopped = true;
      kill_at_ms = 0;
    } else if (watched.ending == SC_RETURNED && now_ms - meter.last_ms >= TICK_MS / 2) {
      watched.ending = check_limits(&meter, child);
      if (meter.input == first) first_ms = meter.charged_ms;
      if (watched.ending != SC_RETURNED) {
        watched.report_end = sc_report_position();
        bool take_stack = watched.ending == SC_TIMED_OUT && sc_shim.request.thorough;
        if (take_stack) kill(child, SIGABRT);
        kill_at_ms = take_stack ? now_ms + STACK_GRACE_MS : 0;
      }
    }
    if (now_ms >= kill_at_ms) kill(child, SIGKILL);
  }
  kill(-child, SIGKILL);
  kill_descendants();

  if (watched.ending == SC_RETURNED) {
    watched.report_end = sc_report_position();
    if (WIFSIGNALED(status) && !stopped) {
      watched.signal = WTERMSIG(status);
      // Nobody but the kernel's out-of-memory killer is likely to send this one.
      watched.ending = watched.signal == SIGKILL ? SC_OUT_OF_MEMORY : SC_SIGNALLED;
    }
  }
  if (watched.ending == SC_RETURNED || meter.input != first) watched.warmup_ms = (uint32_t)first_ms;
  watched.cpu_us = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
  return watched;
}
