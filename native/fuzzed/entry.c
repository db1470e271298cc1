// Replaces three of libc's functions, to get control in AFL++'s forkserver.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/next.h"
#include "fuzzed/children.h"
#include "fuzzed/coverage.h"
#include "fuzzed/instance.h"
#include "fuzzed/runner.h"
#include "fuzzed/server.h"

#define CLASSIC_MAP_SIZE 65536

void __sanitizer_set_report_fd(void *) __attribute__((weak, visibility("default")));

static uint32_t greeting[3];  // the first words to afl-fuzz
static size_t greeting_count;
static enum { UNKNOWN, SERVER, BYSTANDER } role;

// Up to 4.10c one word has the flags and the map's size. Later ones send a version first.
static bool is_new_protocol(void) { return greeting[0] >> 8 == 0x41464c; }

static bool takes_shared_input(void) {
  return is_new_protocol() ? greeting[1] & 2 : greeting[0] & 0x01000000;
}

static size_t map_size(void) {
  if (is_new_protocol()) return greeting[1] & 1 ? greeting[2] : CLASSIC_MAP_SIZE;
  return greeting[0] & 0x40000000 ? ((greeting[0] & 0xfffffe) >> 1) + 1 : CLASSIC_MAP_SIZE;
}

// afl-fuzz preloads the library into the builds of -c and -w as well.
static bool is_fuzzed_binary(void) {
  bool is_sanitized = __sanitizer_set_report_fd;
  return !getenv("___AFL_EINS_ZWEI_POLIZEI___") && (!is_sanitized || sc_is_named_target());
}

static enum sc_reason reason_never_to_try(void) {
  if (getenv("__AFL_PERSISTENT")) return SC_FOR_PERSISTENCE;
  if (takes_shared_input()) return SC_FOR_SHARED_INPUT;
  long own = syscall(SYS_pidfd_open, getpid(), 0);
  if (syscall(SYS_close, own)) return SC_FOR_KERNEL;
  return sc_coverage_attach(map_size()) ? SC_NO_REASON : SC_FOR_START_UP;
}

static bool become_server(void) {
  if (!sc_fuzzed_open() || !is_fuzzed_binary()) return false;
  struct sc_backoff *backoff = &sc_fuzzed->backoff;
  backoff->reason = reason_never_to_try();
  backoff->has_ended = backoff->reason;
  backoff->repeats_prefix = getenv("__AFL_DEFER_FORKSRV");  // the user has chosen the place
  sc_instance_prepare();
  return true;
}

// ASan's shared runtime otherwise refuses to start behind a preloaded library.
SC_EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

SC_EXPORT ssize_t write(int fd, const void *data, size_t size) {
  ssize_t written = NEXT(write)(fd, data, size);
  if (fd == SC_ANSWERS_FD && written == 4 && role == UNKNOWN && greeting_count < 3) {
    memcpy(&greeting[greeting_count++], data, 4);
  }
  return written;
}

// After the greeting, the next fork is the forkserver's, for a request that it has just read.
SC_EXPORT pid_t fork(void) {
  volatile int error = errno;
  if (role == UNKNOWN && greeting_count) role = become_server() ? SERVER : BYSTANDER;
  if (role != SERVER) return errno = error, NEXT(fork)();
  if (!setjmp(sc_where_children_start)) {
    sc_serve_requests();
    pid_t pid = NEXT(fork)();
    if (pid) return errno = pid < 0 ? errno : error, pid;
    sc_leave_server();
  }
  role = BYSTANDER;
  return errno = error, 0;
}

// The last thing that a child does before it leaves AFL++'s code.
SC_EXPORT int close(int fd) {
  int result = NEXT(close)(fd);
  if (fd == SC_ANSWERS_FD) sc_runner_start();
  return result;
}
