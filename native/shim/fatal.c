#include "shim/fatal.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "shim/observe.h"
#include "shim/reports.h"
#include "shim/runtime.h"
#include "shim/state.h"
#include "snapshot/snapshot.h"

typedef void handler(int, siginfo_t *, void *);

// The kernel's own structure, since the runtimes intercept sigaction.
struct action {
  handler *function;
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
#define FATAL_COUNT (sizeof fatal / sizeof *fatal)

static handler *of_runtime[NSIG];
static struct action behind[NSIG];  // what the program believes is in place
static bool in_front[NSIG];
static volatile bool is_reported;  // this run's fault; what its handler raises is no other

static struct action get_action(int signal) {
  struct action action = {0};
  syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
  return action;
}

static void set_action(int signal, struct action action) {
  syscall(SYS_rt_sigaction, signal, &action, NULL, sizeof action.mask);
}

static struct link_map *module_of(uintptr_t address) {
  Dl_info info;
  struct link_map *module;
  return dladdr1((void *)address, &info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

// A call through a null or wild pointer faults where no unwinder can start. This shows the call.
static bool rewind_bad_call(const siginfo_t *info, mcontext_t *machine) {
  if (info->si_signo != SIGSEGV || (uintptr_t)machine->SC_PC != (uintptr_t)info->si_addr) {
    return false;
  }
#if defined(__x86_64__)
  if (!module_of(*(uintptr_t *)machine->SC_SP)) return false;
  machine->SC_PC = *(greg_t *)machine->SC_SP - 1, machine->SC_SP += 8;
#else
  if (machine->regs[30] == machine->SC_PC || !module_of(machine->regs[30])) return false;
  machine->SC_PC = machine->regs[30] - 4;
#endif
  return true;
}

// Triage knows the words of these two notes.
static void note_bad_call(void) { sc_print("A call went to an address that holds no code.\n"); }
static void note_own_handler(void) { sc_print("The program's own handler takes the signal.\n"); }

static void report(int signal, const siginfo_t *info, mcontext_t *machine, bool has_handler) {
  __auto_type faulting_pc = machine->SC_PC;
  __auto_type faulting_sp = machine->SC_SP;
  if (rewind_bad_call(info, machine)) note_bad_call();
  uintptr_t pc = (uintptr_t)machine->SC_PC, address = (uintptr_t)info->si_addr;
  bool near_stack = address + 4096 - (uintptr_t)machine->SC_SP < 65536;
  const char *kind = signal == SIGSEGV && near_stack ? "stack-overflow" : sigabbrev_np(signal);
  sc_print("==%d==ERROR: Signal: %s on unknown address 0x%012lx (pc 0x%lx)\n", getpid(), kind,
           address, pc);
  if (has_handler) note_own_handler();
  sc_print_stack(pc);
  sc_print("\nSUMMARY: Signal: %s\n", kind);
  machine->SC_PC = faulting_pc, machine->SC_SP = faulting_sp;
}

static void die(int signal) {
  // Under a hard core limit of 0, only this keeps the kernel from piping a core to a slow handler.
  if (!sc_snapshot_is_taken()) prctl(PR_SET_DUMPABLE, 0);
  set_action(signal, (struct action){0});
  syscall(SYS_tgkill, getpid(), gettid(), signal);  // at the latest when the handler returns
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  if (signal == SIGTRAP && sc_pass_breakpoint(context)) return;
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
  handler *next = behind[signal].function;
  bool is_own = next && next != of_runtime[signal], is_first = !is_reported;
  uint32_t position = sc_report_position();
  sc_runtime_pause_checks();
  if (is_first && (is_own || !next)) {
    is_reported = true;
    report(signal, info, machine, is_own);
  } else if (is_first && rewind_bad_call(info, machine)) {
    note_bad_call();
  }
  sc_runtime_resume_checks();
  if (!is_own) {
    (next && is_first) ? next(signal, info, context) : die(signal);
    return;
  }

  if (behind[signal].flags & SA_RESETHAND) behind[signal].function = NULL;
  uint32_t end = sc_report_position();
  next(signal, info, context);
  if (is_first && signal != SIGABRT) {  // after which abort() ends the program all the same
    if (sc_report_position() == end) sc_report_rewind(position);
    is_reported = false;
  }
}

static void step_in_front(int signal) {
  struct action action = get_action(signal);
  if (action.function == on_signal || (uintptr_t)action.function == (uintptr_t)SIG_IGN) return;
  behind[signal] = action;
  action.function = on_signal;
  action.flags = (action.flags & ~(unsigned long)SA_RESETHAND) | SA_SIGINFO;
  if (signal == SIGSEGV) action.flags |= SA_ONSTACK;
  set_action(signal, action);
}

static bool step_aside(int signal) {
  if (signal < 0 || signal >= NSIG || !in_front[signal]) return false;
  if (get_action(signal).function == on_signal) set_action(signal, behind[signal]);
  return true;
}

// The target's calls see and change the action behind ours.
#define BEHIND_US(function, signal, ...)                      \
  __extension__({                                             \
    bool stepped = step_aside(signal);                        \
    __auto_type result = NEXT(function)(signal, __VA_ARGS__); \
    if (stepped) step_in_front(signal);                       \
    result;                                                   \
  })

SC_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  return BEHIND_US(sigaction, number, action, old);
}

SC_EXPORT sighandler_t signal(int number, sighandler_t function) {
  return BEHIND_US(signal, number, function);
}

// What `signal` means under -std=c11 and the like.
SC_EXPORT sighandler_t __sysv_signal(int number, sighandler_t function) {
  return BEHIND_US(__sysv_signal, number, function);
}

void sc_note_runtime_handlers(void) {
  for (size_t i = 0; i < FATAL_COUNT; i++) {
    // So far only a runtime and the constructors of libraries have run.
    handler *function = get_action(fatal[i]).function;
    const struct link_map *module = module_of((uintptr_t)function);
    const char *name = module ? module->l_name : "?";
    if (!*name || strstr(name, "san.so") || strstr(name, "libclang_rt.")) {
      of_runtime[fatal[i]] = function;
    }
  }
}

void sc_catch_fatal_signals(void) {
  static char spare_stack[128 << 10];
  stack_t stack;
  if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  }
  sc_load_unwinder();
  for (size_t i = 0; i < FATAL_COUNT; i++) {
    // The kernel needs the restorer that libc fills in.
    if (!get_action(fatal[i]).function) NEXT(sigaction)(fatal[i], &(struct sigaction){0}, NULL);
    step_in_front(fatal[i]);
    in_front[fatal[i]] = true;
  }
}

void sc_forget_fault(void) { is_reported = false; }
