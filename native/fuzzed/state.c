#include "fuzzed/state.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzzed/mappings.h"

#define MSAN_STATUS 86  // afl-fuzz takes these for crashes of a sanitizer build
#define LSAN_STATUS 23

struct sc_fuzzed *sc_fuzzed;

static char record_path[PATH_MAX];
static int crash_status = -1;

bool sc_fuzzed_open(void) {
  const char *folder = getenv("SIDECAR_SNAPSHOT"), *instance = getenv("__AFL_OUT_DIR");
  const char *status = getenv("AFL_CRASH_EXITCODE");
  if (!folder || !instance) return false;
  if (status) crash_status = atoi(status) & 0xff;
  snprintf(record_path, sizeof record_path, "%s", folder);
  mkdir(dirname(record_path), 0777);  // the fuzzer may be there before the daemon
  mkdir(folder, 0777);
  const char *slash = strrchr(instance, '/');
  snprintf(record_path, sizeof record_path, "%s/%s", folder, slash ? slash + 1 : instance);
  return (sc_fuzzed = sc_map_shared(sizeof *sc_fuzzed));
}

void sc_fuzzed_record(bool at_once) {
  uint64_t now_ms = sc_coarse_ms();
  if (now_ms < sc_fuzzed->record_due_ms && !at_once) return;
  sc_fuzzed->record_due_ms = now_ms + 1000;
  int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
  long fd = syscall(SYS_openat, AT_FDCWD, record_path, flags, 0644);
  syscall(SYS_write, fd, &sc_fuzzed->tally, sizeof sc_fuzzed->tally);
  syscall(SYS_close, fd);
}

enum sc_reason sc_reason_to_fork(struct sc_run_end end) {
  if (end.how == SC_RUN_REFUSED) return end.reason;
  bool is_crash = end.how == SC_RUN_SIGNALLED || end.number == crash_status ||
                  end.number == MSAN_STATUS || end.number == LSAN_STATUS;
  return is_crash ? SC_FOR_CRASH : SC_NO_REASON;
}

bool sc_answer_request(int fd, int status) {
  int32_t words[] = {sc_fuzzed->runner, status};
  return syscall(SYS_write, fd, words, sizeof words) > 0;
}

bool sc_receive(int fd) {
  int32_t word;
  long got;
  while ((got = syscall(SYS_read, fd, &word, sizeof word)) < 0 && errno == EINTR) continue;
  return got == sizeof word;
}
