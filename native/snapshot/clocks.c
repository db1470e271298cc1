#include "snapshot/clocks.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include "snapshot/pages.h"

#define BILLION 1000000000l
#define TICKS_A_SECOND 100

static struct {
  long started_ns;
  bool has_timer;
} *clocks;

static long cpu_ns(void) {
  struct timespec now = {0};
  SC_SYS(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * BILLION + now.tv_nsec;
}

static long used_ns(void) { return cpu_ns() - clocks->started_ns; }

static long read_clock(const struct sc_call *call) {
  clockid_t clock = (clockid_t)call->arg[0];
  long result = sc_pass_filling(call, 1, sizeof(struct timespec));
  if (!result &&
      (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)) {
    long ns = used_ns();
    *(struct timespec *)call->arg[1] = (struct timespec){ns / BILLION, ns % BILLION};
  }
  return result;
}

static long read_usage(const struct sc_call *call) {
  long result = sc_pass_filling(call, 1, sizeof(struct rusage));
  if (result || (int)call->arg[0] == RUSAGE_CHILDREN) return result;
  struct rusage *usage = (struct rusage *)call->arg[1];
  long ns = used_ns();
  sc_clear(usage, sizeof *usage);
  usage->ru_utime = (struct timeval){ns / BILLION, ns % BILLION / 1000};
  return 0;
}

static long read_times(const struct sc_call *call) {
  long result = sc_pass_filling(call, 0, sizeof(struct tms));
  if (result >= 0 && call->arg[0]) {
    *(struct tms *)call->arg[0] = (struct tms){.tms_utime = used_ns() / (BILLION / TICKS_A_SECOND)};
  }
  return result;
}

long sc_clocks_call(const struct sc_call *call) {
  switch (call->number) {
    case SYS_clock_gettime:
      return read_clock(call);
    case SYS_getrusage:
      return read_usage(call);
    case SYS_times:
      return read_times(call);
    case SYS_alarm:
      clocks->has_timer = true;
      return sc_pass(call);
    case SYS_setitimer:
      clocks->has_timer = true;
      return sc_pass_filling(call, 2, sizeof(struct itimerval));
    case SYS_getitimer:
      return sc_pass_filling(call, 1, sizeof(struct itimerval));
    default:
      return SC_NOT_MINE;
  }
}

void sc_clocks_prepare(void) { clocks = sc_own_memory(sizeof *clocks); }
void sc_clocks_start(void) { clocks->started_ns = cpu_ns(); }
bool sc_clocks_have_timer(void) { return clocks->has_timer; }

void sc_clocks_restore(void) {
  static const struct itimerval never;
  for (int timer = ITIMER_REAL; clocks->has_timer && timer <= ITIMER_PROF; timer++) {
    SC_SYS(setitimer, timer, &never, NULL);
  }
  clocks->has_timer = false;
}
