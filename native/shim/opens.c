#undef _FORTIFY_SOURCE  // whose inline `open` would be in the way
#include "shim/opens.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "shim/observe.h"
#include "shim/state.h"

static char missing[sizeof sc_shim.shared->missing];
static bool is_held;

static void publish(void) {
  for (size_t i = 0; i < sizeof missing; i++) sc_shim.shared->missing[i] = missing[i];
  sc_shim.shared->reached_before_open = sc_breakpoints_reached();
}

// Only a relative path depends on where the target runs. Libraries look for many optional others.
static void note(const char *path, bool reads, bool found) {
  if (!sc_shim.setup.notes_opens || is_held || !path || !reads) return;
  if (!found && (errno != ENOENT || *path == '/')) return;
  size_t size = 0;
  for (; !found && path[size] && size < sizeof missing - 1; size++) missing[size] = path[size];
  missing[size] = 0;
  publish();
}

void sc_hold_opens(void) { is_held = true; }

void sc_release_opens(void) {
  is_held = false;
  if (sc_shim.setup.notes_opens) publish();
}

#define OPEN(function)                                            \
  SC_EXPORT int function(const char *path, int flags, ...) {      \
    va_list more;                                                 \
    va_start(more, flags);                                        \
    int fd = NEXT(function)(path, flags, va_arg(more, unsigned)); \
    va_end(more);                                                 \
    note(path, !(flags & O_CREAT), fd >= 0);                      \
    return fd;                                                    \
  }

#define FOPEN(function)                                          \
  SC_EXPORT FILE *function(const char *path, const char *mode) { \
    FILE *file = NEXT(function)(path, mode);                     \
    note(path, *mode == 'r', file);                              \
    return file;                                                 \
  }

OPEN(open)
OPEN(open64)
FOPEN(fopen)
FOPEN(fopen64)
