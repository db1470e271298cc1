#include "shim/fatal.h"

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

#include "shim/state.h"

#define MAX_FRAMES 250

#if defined(__x86_64__)
#define PC gregs[REG_RIP]
#define SP gregs[REG_RSP]
#else
#define PC pc
#define SP sp
#endif

typedef void handler(int, siginfo_t *, void *);

static handler *next_handler;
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

static void report_and_die(int signal, siginfo_t *info, void *context) {
  const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  uintptr_t pc = (uintptr_t)machine->PC, address = (uintptr_t)info->si_addr;
  bool near_stack = address + 4096 - (uintptr_t)machine->SP < 65536;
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

  static char spare_stack[128 << 10];
  stack_t stack;
  if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  }
  if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) strcpy(executable, "?");
  void *frame;
  backtrace(&frame, 1);  // loads the unwinder, which a signal handler must not
}

static bool in_a_module(uintptr_t address) {
  Dl_info info;
  void *module;
  return dladdr1((void *)address, &info, &module, RTLD_DL_LINKMAP);
}

// Rewinds a bad call to its call instruction, and hands every fault on.
static void on_fault(int signal, siginfo_t *info, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  bool bad_call = (uintptr_t)machine->PC == (uintptr_t)info->si_addr;
#if defined(__x86_64__)
  bad_call = bad_call && in_a_module(*(uintptr_t *)machine->SP);
  if (bad_call) machine->PC = *(greg_t *)machine->SP - 1, machine->SP += 8;
#else
  bad_call = bad_call && machine->regs[30] != machine->PC && in_a_module(machine->regs[30]);
  if (bad_call) machine->PC = machine->regs[30] - 4;
#endif
  // The daemon's report parser knows these words.
  static const char note[] = "A call went to an address that holds no code.\n";
  if (bad_call) syscall(SYS_write, sc_shim.reports, note, sizeof note - 1);
  next_handler(signal, info, context);
}

void sc_unwind_bad_calls(void) {
  // The kernel's own structure, since the runtimes intercept sigaction.
  struct {
    handler *function;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
  } action;
  if (syscall(SYS_rt_sigaction, SIGSEGV, NULL, &action, sizeof action.mask)) return;
  if (!(action.flags & SA_SIGINFO) || (uintptr_t)action.function <= (uintptr_t)SIG_IGN) return;
  next_handler = action.function;
  action.function = on_fault;
  syscall(SYS_rt_sigaction, SIGSEGV, &action, NULL, sizeof action.mask);
}
