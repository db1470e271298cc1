// Replaces some libc functions, to get control inside an unmodified program.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/batch.h"
#include "shim/child.h"
#include "shim/fatal.h"
#include "shim/runtime.h"
#include "shim/server.h"
#include "shim/spawn.h"
#include "shim/state.h"
#include "snapshot/snapshot.h"

#define AFL_HELLO_FD 199

typedef int main_function(int, char **, char **);

static main_function *real_main;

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
  if (sc_runtime.unpoison_param) sc_runtime.unpoison_param(3);
  return real_main(argc, argv, environment);
}

SC_EXPORT int __libc_start_main(main_function *main, int argc, char **argv, void (*init)(void),
                                void (*fini)(void), void (*loader_fini)(void), void *stack_end) {
  if (sc_connect(argv)) {
    sc_load_source();
    sc_runtime_find();
    sc_redirect_spawned();
    sc_note_runtime_handlers();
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
  sc_snapshot_pause();
  sc_deliver(sc_shim.shared->current);
  sc_snapshot_resume();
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
