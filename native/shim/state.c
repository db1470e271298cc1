#include "shim/state.h"

#include <fcntl.h>
#include <signal.h>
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

// Moves a descriptor to a high number, as programs count on the low ones. Standard input is copied.
static int move_high(long fd) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  int moved = fcntl((int)fd, F_DUPFD_CLOEXEC, (int)sc_min(limit.rlim_cur * 3 / 4, 900));
  if (moved < 0) sc_exit(126);
  if (fd != STDIN_FILENO) syscall(SYS_close, fd);
  return moved;
}

bool sc_connect(void) {
  char *text = getenv("SIDECAR_SHIM");
  if (!text) return false;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // until the server watches the control socket
  sc_shim.control = move_high(strtol(text, &text, 10));
  char none;  // a daemon that died before that call sends no signal
  if (!syscall(SYS_recvfrom, sc_shim.control, &none, 1, MSG_DONTWAIT, NULL, NULL)) sc_exit(0);
  int memory = move_high(strtol(text, &text, 10));
  sc_shim.reports = move_high(strtol(text, &text, 10));
  sc_shim.standard_input = move_high(STDIN_FILENO);

  // The target's own children are to run without the shim, which is first in LD_PRELOAD.
  const char *preload = getenv("LD_PRELOAD"), *others = preload ? strchr(preload, ':') : NULL;
  others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD");
  unsetenv("SIDECAR_SHIM");

  sc_shim.shared = mmap(NULL, sizeof(struct sc_shared) + SC_INPUT_BYTES, PROT_READ | PROT_WRITE,
                        MAP_SHARED, memory, 0);
  if (sc_shim.shared == MAP_FAILED) sc_exit(126);
  syscall(SYS_close, memory);
  sc_shim.setup = sc_shim.shared->setup;
  if (sc_shim.setup.source_fd) sc_shim.source_fd = move_high(sc_shim.setup.source_fd);
  return true;
}
