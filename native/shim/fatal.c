// A report for builds without a sanitizer runtime, such as trapping UBSan builds and the plain
// build. It has the form of the runtimes' own, so that one parser reads both.
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "shim/shim.h"

#define MAX_FRAMES 250

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RIP])
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RSP])
#else
#define PROGRAM_COUNTER(context) ((uintptr_t)(context)->uc_mcontext.pc)
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.sp)
#endif

static char executable[PATH_MAX];

#define REPORT(...)                                                           \
  do {                                                                        \
    char line[PATH_MAX + 128];                                                \
    size_t size = (size_t)snprintf(line, sizeof line, __VA_ARGS__);           \
    syscall(SYS_write, sc_shim.reports, line, sc_min(size, sizeof line - 1)); \
  } while (0)

static void report_frame(int number, uintptr_t address) {
  Dl_info info;
  struct link_map *module;
  if (dladdr1((void *)address, &info, (void **)&module, RTLD_DL_LINKMAP)) {
    REPORT("    #%d 0x%lx  (%s+0x%lx)\n", number, address,
           *module->l_name ? module->l_name : executable, address - module->l_addr);
  } else {
    REPORT("    #%d 0x%lx  (<unknown module>)\n", number, address);
  }
}

static void report_and_die(int signal, siginfo_t *info, void *raw_context) {
  const ucontext_t *context = raw_context;
  uintptr_t pc = PROGRAM_COUNTER(context), address = (uintptr_t)info->si_addr;
  bool near_stack = address + 4096 - STACK_POINTER(context) < 65536;
  const char *kind = signal == SIGSEGV && near_stack ? "stack-overflow" : sigabbrev_np(signal);
  REPORT("==%d==ERROR: Signal: %s on unknown address 0x%012lx (pc 0x%lx)\n", getpid(), kind,
         address, pc);

  void *frames[MAX_FRAMES];
  int count = backtrace(frames, MAX_FRAMES), top = 0;
  while (top < count && (uintptr_t)frames[top] != pc) top++;
  report_frame(0, pc);
  for (int i = top + 1; i < count; i++) report_frame(i - top, (uintptr_t)frames[i] - 1);
  REPORT("\nSUMMARY: Signal: %s\n", kind);
  // Under a hard core limit of 0, only this keeps the kernel from piping a core to a slow handler.
  prctl(PR_SET_DUMPABLE, 0);
  kill(getpid(), signal);
}

void sc_catch_fatal_signals(void) {
  static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  struct sigaction ours = {.sa_sigaction = report_and_die,
                           .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER)};
  bool needed = false;
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
    struct sigaction current = {0};
    if (sigaction(fatal[i], NULL, &current) || current.sa_handler != SIG_DFL) continue;
    needed |= !sigaction(fatal[i], &ours, NULL);
  }
  if (!needed) return;

  static char room[128 << 10];
  stack_t stack;
  if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
  }
  if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) strcpy(executable, "?");
  void *frame;
  backtrace(&frame, 1);  // loads the unwinder, which a signal handler must not
}
