#include "fuzzed/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_SEED_RUNS 1000000  // should afl-fuzz never write its statistics

static char statistics[PATH_MAX];
static struct timespec written_before;

static void read_text(const char *path, char *text, size_t size) {
  long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
  long got = syscall(SYS_read, fd, text, size - 1);
  syscall(SYS_close, fd);
  text[got > 0 ? got : 0] = 0;
}

bool sc_is_named_target(void) {
  char path[PATH_MAX], name[PATH_MAX];
  snprintf(path, sizeof path, "%s/cmdline", getenv("__AFL_OUT_DIR"));
  read_text(path, name, sizeof name);
  name[strcspn(name, "\n")] = 0;
  return !strcmp(name, program_invocation_name);
}

static struct timespec last_written(void) {
  struct stat file;
  return stat(statistics, &file) ? (struct timespec){0} : file.st_mtim;
}

void sc_instance_prepare(void) {
  snprintf(statistics, sizeof statistics, "%s/fuzzer_stats", getenv("__AFL_OUT_DIR"));
  written_before = last_written();
}

// afl-fuzz first writes its statistics when it has run all its seeds.
bool sc_is_at_seeds(void) {
  static unsigned runs;
  if (runs >= MOST_SEED_RUNS) return false;
  struct timespec written = last_written();
  bool is_new =
      written.tv_sec != written_before.tv_sec || written.tv_nsec != written_before.tv_nsec;
  runs = is_new && written.tv_sec ? MOST_SEED_RUNS : runs + 1;
  return runs < MOST_SEED_RUNS;
}

unsigned sc_timeout_ms(void) {
  static unsigned timeout_ms = SC_SHORTEST_TIMEOUT_MS;
  static uint64_t due_ms;
  if (sc_coarse_ms() < due_ms) return timeout_ms;
  due_ms = sc_coarse_ms() + 1000;
  char text[4096];
  read_text(statistics, text, sizeof text);
  const char *line = strstr(text, "\nexec_timeout");
  if (line) sscanf(line, " exec_timeout : %u", &timeout_ms);
  return timeout_ms;
}
