#include "shim/state.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct sc_shim sc_shim;

void sc_exit(int status) {
  for (;;) syscall(SYS_exit_group, status);
}

int sc_move_high(long fd) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  int moved = fcntl((int)fd, F_DUPFD_CLOEXEC, (int)sc_min(limit.rlim_cur * 3 / 4, 900));
  if (moved < 0) sc_exit(126);
  if (fd != STDIN_FILENO) syscall(SYS_close, fd);
  return moved;
}

// The process as it was started, for `fresh_start`.
static char **first_arguments, **first_environment;
static char channels[64];

static char **copy_of(char **words) {
  size_t count = 0;
  while (words[count]) count++;
  char **copy = mmap(NULL, (count + 1) * sizeof *words, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) sc_exit(126);
  return memcpy(copy, words, count * sizeof *words);
}

void sc_start_afresh(void) {
  for (char **each = first_environment; *each; each++) {
    if (!strncmp(*each, "SIDECAR_SHIM=", 13)) *each = channels;
  }
  fcntl(sc_shim.memory, F_SETFD, 0);
  fcntl(sc_shim.reports, F_SETFD, 0);
  syscall(SYS_execve, "/proc/self/exe", first_arguments, first_environment);
  sc_shim.shared->stage = SC_NOT_STARTED;
  sc_exit(126);
}

bool sc_connect(char **arguments) {
  char *text = getenv("SIDECAR_SHIM");
  if (!text) return false;
  long control = strtol(text, &text, 10);
  sc_shim.is_fresh_child = control < 0;
  if (!sc_shim.is_fresh_child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // until the server watches the control socket
    sc_shim.control = sc_move_high(control);
    char none;  // a daemon that died before that call sends no signal
    if (!syscall(SYS_recvfrom, sc_shim.control, &none, 1, MSG_DONTWAIT, NULL, NULL)) sc_exit(0);
  }
  sc_shim.memory = sc_move_high(strtol(text, &text, 10));
  sc_shim.reports = sc_move_high(strtol(text, &text, 10));
  sc_shim.standard_input = sc_move_high(STDIN_FILENO);
  sc_shim.shared = mmap(NULL, sizeof(struct sc_shared) + SC_INPUT_BYTES, PROT_READ | PROT_WRITE,
                        MAP_SHARED, sc_shim.memory, 0);
  if (sc_shim.shared == MAP_FAILED) sc_exit(126);
  sc_shim.setup = sc_shim.shared->setup;
  if (sc_shim.setup.source_fd) sc_shim.source_fd = sc_move_high(sc_shim.setup.source_fd);

  if (sc_shim.is_fresh_child) {
    sc_shim.request = sc_shim.shared->request;
    sc_shim.first_input = sc_shim.shared->current;
    sc_shim.slice_end_ms = sc_shim.shared->slice_end_ms;
  }
  if (sc_shim.setup.fresh_start && !sc_shim.is_fresh_child) {
    first_arguments = copy_of(arguments);
    first_environment = copy_of(environ);
    snprintf(channels, sizeof channels, "SIDECAR_SHIM=-1 %d %d", sc_shim.memory, sc_shim.reports);
  } else {
    syscall(SYS_close, sc_shim.memory);
  }

  // The target's own children are to run without the shim, which is first in LD_PRELOAD.
  const char *preload = getenv("LD_PRELOAD"), *others = preload ? strchr(preload, ':') : NULL;
  others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD");
  unsetenv("SIDECAR_SHIM");
  return true;
}
