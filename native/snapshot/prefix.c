#include "snapshot/prefix.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/time.h>

#include "snapshot/regions.h"

#define LONGEST_US 100000  // of CPU time, since nobody holds the prefix to a limit

static const int taken[] = {SIGSYS, SIGSEGV, SIGPROF};
#define TAKEN_COUNT (sizeof taken / sizeof *taken)

// Nothing is write-protected yet, so this needs no memory of its own.
static struct sc_action of_program[TAKEN_COUNT];
static void (*call_at_end)(bool);
static const void *allowed_segment;
static long open_file = -1;  // one at a time

static bool shows_outside(const struct sc_region *region) {
  if (region->kind != SC_SHARED) return region->is_vdso;
  bool is_allowed =
      allowed_segment && region->inode == sc_region_of((uintptr_t)allowed_segment)->inode;
  return !is_allowed && region != sc_region_of((uintptr_t)region);
}

static bool hide_outside(bool hide) {
  bool ok = true;
  for (const struct sc_region *region = sc_region_of(0); region->end < UINTPTR_MAX; region++) {
    if (!shows_outside(region)) continue;
    int protection = hide ? PROT_NONE : region->protection;
    ok &= !SC_SYS(mprotect, region->start, region->end - region->start, protection);
  }
  return ok;
}

static bool is_libcs_own(const char *path) {
  static const char *const starts[] = {
      "/usr/lib/locale/",  "/usr/share/locale/",   "/usr/lib/x86_64-linux-gnu/gconv/",
      "/usr/lib64/gconv/", "/usr/share/zoneinfo/", "/etc/localtime"};
  for (size_t i = 0; path && i < sizeof starts / sizeof *starts; i++) {
    if (sc_after(path, starts[i])) return true;
  }
  return false;
}

static bool is_always_alike(const struct sc_call *call) {
  const long *arg = call->arg;
  bool is_of_open_file = open_file >= 0 && (int)arg[0] == open_file;
  switch (call->number) {
    case SYS_openat:
      return open_file < 0 && !(arg[2] & (O_ACCMODE | O_CREAT | O_TRUNC)) &&
             is_libcs_own((char *)arg[1]);
    case SYS_newfstatat:
      return is_of_open_file && arg[3] & AT_EMPTY_PATH && !*(char *)arg[1];
    case SYS_fstat:
    case SYS_read:
    case SYS_lseek:
    case SYS_close:
      return is_of_open_file;
    case SYS_mmap:  // but for a block of malloc's, which a run could not resize
      if (arg[3] & MAP_ANONYMOUS) return arg[3] & MAP_FIXED && !(arg[3] & MAP_SHARED);
      return open_file >= 0 && (int)arg[4] == open_file;
    case SYS_rt_sigaction:
      return (int)arg[0] != SIGSYS && (int)arg[0] != SIGSEGV && (int)arg[0] != SIGPROF;
    case SYS_getrandom:  // for the key with which malloc spots a double free
      return arg[1] == sizeof(long) && (int)arg[2] == GRND_NONBLOCK;
    case SYS_futex:
      return (arg[1] & FUTEX_CMD_MASK) == FUTEX_WAKE;
    case SYS_brk:
    case SYS_getpid:
      return true;
    default:
      return false;
  }
}

static void stop(void) {
  static const struct itimerval never;
  static const struct timespec at_once;
  SC_SYS(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
  SC_SYS(setitimer, ITIMER_PROF, &never, NULL);
  SC_SYS(rt_sigtimedwait, &(uint64_t){SC_SIGNAL_BIT(SIGPROF)}, NULL, &at_once, 8);
  for (size_t i = 0; i < TAKEN_COUNT; i++) SC_SYS(rt_sigaction, taken[i], &of_program[i], NULL, 8);
  hide_outside(false);
}

static void on_signal(int signal, siginfo_t *info, void *untyped) {
  ucontext_t *context = untyped;
  greg_t *registers = context->uc_mcontext.gregs;
  if (signal == SIGPROF && open_file >= 0) return;
  if (signal == SIGSYS && sc_is_trapped_call(info)) {
    struct sc_call call = sc_trapped_call(info, context);
    if (is_always_alike(&call)) {
      registers[REG_RAX] = sc_pass(&call);
      if (call.number == SYS_openat) open_file = registers[REG_RAX];
      if (call.number == SYS_close) open_file = -1;
      return;
    }
    registers[REG_RIP] -= 2;  // to make that call again
  }
  stop();
  SC_SYS(rt_sigprocmask, SIG_SETMASK, &context->uc_sigmask, NULL, 8);
  call_at_end(open_file >= 0);
  SC_SYS(sigaltstack, NULL, &context->uc_stack);  // or our return would take the engine's away
}

bool sc_prefix_start(const void *coverage, void (*at_end)(bool has_open_file)) {
  uint64_t mask = 0;
  SC_SYS(rt_sigprocmask, SIG_BLOCK, NULL, &mask, 8);
  if (mask || !sc_regions_read()) return false;
  allowed_segment = coverage, call_at_end = at_end;
  struct sc_action ours = sc_engine_action(on_signal, 0);
  for (size_t i = 0; i < TAKEN_COUNT; i++) SC_SYS(rt_sigaction, taken[i], &ours, &of_program[i], 8);
  static const struct itimerval limit = {{0, LONGEST_US}, {0, LONGEST_US}};
  if (hide_outside(true) && !SC_SYS(setitimer, ITIMER_PROF, &limit, NULL) && sc_trap_calls(NULL)) {
    return true;
  }
  return stop(), false;
}
