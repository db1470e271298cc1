// Starts up as $STARTUP says. Once it runs, the input H is a heap-buffer-overflow in overflow.
//
//   slow      takes 0.5 s before main          layout   dies if addresses are randomised
//   lazy      takes 0.5 s at its first input   loop     prints DEADLYSIGNAL without end if they are
//   never     never reaches main               endless  prints it without end in any case
//   refuse    complains and exits with 3
#include <signal.h>
#include <sys/personality.h>

#include "drive.h"

static int is(const char *mode) { return getenv("STARTUP") && !strcmp(getenv("STARTUP"), mode); }

__attribute__((constructor)) static void start(void) {
  int randomised = !(personality(0xffffffff) & ADDR_NO_RANDOMIZE);
  if (is("slow")) usleep(500000);
  if (is("never")) sleep(120);
  if (is("refuse")) fputs("no licence file\n", stderr), exit(3);
  if (is("layout") && randomised) signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
  while (is("endless") || (is("loop") && randomised)) {
    fputs("AddressSanitizer:DEADLYSIGNAL\n", stderr);
  }
}

APART static void overflow(void) {
  char *block = malloc(10);
  KEEP(block);
  block[10 + sink % 1] = 1;
  KEEP(block);
  free(block);
}

static void parse(const uint8_t *data, size_t size) {
  static int warm;
  if (is("lazy") && !warm++) usleep(500000);
  if (size && data[0] == 'H') overflow();
}
