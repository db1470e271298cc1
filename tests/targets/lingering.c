// The input H is a heap-buffer-overflow in overflow. After the report the process lingers for two
// minutes, as one does whose core is piped to a slow handler. With $CORE_LOG set, it first writes
// its limit on core files there.
#include <sanitizer/common_interface_defs.h>
#include <sys/resource.h>

#include "drive.h"

static void linger(void) { sleep(120); }

APART static void overflow(void) {
  char *volatile block = malloc(10);
  block[10] = 1;
  KEEP(block);
  free(block);
}

static void log_core_limit(const char *path) {
  struct rlimit limit;
  getrlimit(RLIMIT_CORE, &limit);
  FILE *log = fopen(path, "w");
  fprintf(log, "%ld", (long)limit.rlim_cur);
  fclose(log);
}

static void parse(const uint8_t *data, size_t size) {
  if (!size || data[0] != 'H') return;
  if (getenv("CORE_LOG")) log_core_limit(getenv("CORE_LOG"));
  __sanitizer_set_death_callback(linger);
  overflow();
}
