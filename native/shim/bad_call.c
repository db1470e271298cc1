// A call through a null or wild pointer faults at an address that no unwinder can leave, so all
// such bugs would have the same empty stack. This shows the fault's handler the call instead.
#include <dlfcn.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "shim/shim.h"

typedef void Handler(int, siginfo_t *, void *);

static Handler *next_handler;

static bool in_a_module(uintptr_t address) {
  Dl_info info;
  void *module;
  return dladdr1((void *)address, &info, &module, RTLD_DL_LINKMAP);
}

// False, with nothing changed, unless the fault came of a call of `address`.
static bool undo_call(mcontext_t *machine, uintptr_t address) {
#if defined(__x86_64__)
  greg_t *pc = &machine->gregs[REG_RIP], *sp = &machine->gregs[REG_RSP];
  if ((uintptr_t)*pc != address || !in_a_module(*(uintptr_t *)*sp)) return false;
  *pc = *(greg_t *)*sp - 1;
  *sp += 8;
#else
  if (machine->pc != address || machine->regs[30] == address) return false;
  if (!in_a_module(machine->regs[30])) return false;
  machine->pc = machine->regs[30] - 4;
#endif
  return true;
}

static void on_fault(int signal, siginfo_t *info, void *context) {
  // sidecar/triage/parse.py knows these words.
  static const char note[] = "A call went to an address that holds no code.\n";
  if (undo_call(&((ucontext_t *)context)->uc_mcontext, (uintptr_t)info->si_addr)) {
    syscall(SYS_write, sc_shim.reports, note, sizeof note - 1);
  }
  next_handler(signal, info, context);
}

void sc_unwind_bad_calls(void) {
  // The kernel's own structure, since the runtimes intercept sigaction.
  struct {
    Handler *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
  } action;
  if (syscall(SYS_rt_sigaction, SIGSEGV, NULL, &action, sizeof action.mask)) return;
  if (!(action.flags & SA_SIGINFO) || (uintptr_t)action.handler <= (uintptr_t)SIG_IGN) return;
  next_handler = action.handler;
  action.handler = on_fault;
  syscall(SYS_rt_sigaction, SIGSEGV, &action, NULL, sizeof action.mask);
}
