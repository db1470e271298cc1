// The libc functions that the shim stands in for, to get control inside an unmodified program.
#include <dlfcn.h>
#include <errno.h>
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

#include "shim/shim.h"

#define AFL_HELLO_FD 199

typedef int main_function(int, char **, char **);

struct sc_shim sc_shim;
static main_function *real_main;

// Out of the way of programs that count on low descriptors being free.
static int move_high(int fd) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)sc_min(limit.rlim_cur * 3 / 4, 900));
  if (moved < 0) sc_exit(126);
  return moved;
}

static int take_descriptor(int fd) {
  int moved = move_high(fd);
  syscall(SYS_close, fd);
  return moved;
}

static int next_number(char **text) { return (int)strtol(*text, text, 10); }

// The target's own children are to run without the shim, which is first in LD_PRELOAD.
static void hide_from_children(void) {
  const char *preload = getenv("LD_PRELOAD"), *others = preload ? strchr(preload, ':') : NULL;
  others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD");
  unsetenv("SIDECAR_SHIM");
}

static bool connect_to_daemon(void) {
  char *text = getenv("SIDECAR_SHIM");
  if (!text) return false;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // until the server watches the control socket
  sc_shim.control = take_descriptor(next_number(&text));
  char none;  // a daemon that died before that call sends no signal
  if (!syscall(SYS_recvfrom, sc_shim.control, &none, 1, MSG_DONTWAIT, NULL, NULL)) sc_exit(0);
  int memory = take_descriptor(next_number(&text));
  sc_shim.reports = take_descriptor(next_number(&text));
  sc_shim.standard_input = move_high(STDIN_FILENO);
  hide_from_children();

  uint8_t *base = mmap(NULL, sizeof(struct sc_shared) + SC_INPUT_BYTES, PROT_READ | PROT_WRITE,
                       MAP_SHARED, memory, 0);
  if (base == MAP_FAILED) sc_exit(126);
  syscall(SYS_close, memory);
  sc_shim.shared = (struct sc_shared *)base;
  sc_shim.inputs = base + sizeof(struct sc_shared);
  sc_shim.setup = sc_shim.shared->setup;
  if (sc_shim.setup.source_fd) sc_shim.source_fd = take_descriptor((int)sc_shim.setup.source_fd);
  return true;
}

static int shim_main(int argc, char **argv, char **environment) {
  sc_shim.argc = argc;
  sc_shim.argv = argv;
  if (sc_shim.setup.style == SC_STYLE_HARNESS) {
    if (!sc_shim.setup.late_start) sc_call_initialize();
    sc_serve();
    if (sc_shim.setup.late_start) sc_call_initialize();
    sc_run_harness();
  }
  if (!sc_shim.setup.deferred) sc_serve();
  sc_runtime_define_arguments(3);
  return real_main(argc, argv, environment);
}

SC_EXPORT int __libc_start_main(main_function *main, int argc, char **argv, void (*init)(void),
                                void (*fini)(void), void (*loader_fini)(void), void *stack_end) {
  if (connect_to_daemon()) {
    sc_load_source();
    sc_runtime_find();
    sc_child_prepare();
    real_main = main;
    main = shim_main;
  }
  return NEXT(__libc_start_main)(main, argc, argv, init, fini, loader_fini, stack_end);
}

// __AFL_INIT greets afl-fuzz on this descriptor, in the old protocol and the new, and goes on alone
// if the write fails. That is the place to fork, and each child sees the failure.
SC_EXPORT ssize_t write(int fd, const void *data, size_t size) {
  if (fd != AFL_HELLO_FD || !sc_shim.setup.deferred || sc_in_child()) {
    return NEXT(write)(fd, data, size);
  }
  sc_serve();
  errno = EBADF;
  return -1;
}

// __AFL_LOOP stops the process after each input. We hand it the next one in place.
SC_EXPORT int raise(int signal) {
  if (signal != SIGSTOP || sc_shim.setup.style != SC_STYLE_LOOP || !sc_in_child()) {
    return NEXT(raise)(signal);
  }
  sc_next_input();
  sc_deliver(sc_shim.shared->current);
  return 0;
}

// Newer glibc leaves no frame with this name on the stack, by which an assertion is told from any
// other abort. Ours stays, as the call is not the last thing in it.
SC_EXPORT void __assert_fail(const char *claim, const char *file, unsigned line,
                             const char *function) {
  NEXT(__assert_fail)(claim, file, line, function);
  abort();
}

// A target that closes every descriptor must not lose its own report.
SC_EXPORT int close(int fd) {
  return sc_shim.shared && fd == sc_shim.reports ? 0 : NEXT(close)(fd);
}

SC_EXPORT int close_range(unsigned first, unsigned last, int flags) {
  unsigned kept = (unsigned)sc_shim.reports;
  if (!sc_shim.shared || kept < first || kept > last) return NEXT(close_range)(first, last, flags);
  if (first < kept && NEXT(close_range)(first, kept - 1, flags)) return -1;
  return kept < last ? NEXT(close_range)(kept + 1, last, flags) : 0;
}

SC_EXPORT void closefrom(int first) {
  if (close_range((unsigned)first, ~0u, 0)) NEXT(closefrom)(first);
}
