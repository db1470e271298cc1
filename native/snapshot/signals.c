#include "snapshot/signals.h"

#include "snapshot/pages.h"

#define SIGNALS 65
#define BIT SC_SIGNAL_BIT
#define ENGINES (BIT(SIGSYS) | BIT(SIGSEGV))
#define FAULTS (BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGABRT) | BIT(SIGTRAP))
#define LEAST_STACK (8ul << 10)  // for the kernel's frame and the engine's

// As the program believes it to be.
struct belief {
  struct sc_action actions[SIGNALS];
  stack_t stack;
  uint64_t held;  // the engine's signals in its mask
};

static struct {
  char own_stack[256 << 10];  // while the program has none
  char small_stack[1024];
  struct belief first, now;
  long stack_error;
  struct sc_action engine;
  uint64_t first_mask, changed, one_shot;
  pid_t pid;
  bool has_other_stack;
} *signals;

static const uint64_t all = ~0ul;

static uint64_t *mask_of(ucontext_t *context) { return (uint64_t *)&context->uc_sigmask; }
static void set_mask(uint64_t mask) { SC_SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, 8); }
static bool has_stack(void) { return signals->now.stack.ss_size; }

static long install(int signal, struct sc_action action) {
  action.mask &= ~ENGINES;
  bool is_ours = BIT(signal) & ENGINES || (BIT(signal) & FAULTS && !action.function);
  return SC_SYS(rt_sigaction, signal, is_ours ? &signals->engine : &action, NULL, 8);
}

static stack_t real_stack(void) {
  if (has_stack()) return signals->now.stack;
  return (stack_t){.ss_sp = signals->own_stack, .ss_size = sizeof signals->own_stack};
}

static long put(long address, const void *value, size_t size) {
  if (!sc_pages_open(address, size)) return SC_REFUSED(SC_FOR_MEMORY);
  if (address) sc_copy((void *)address, value, size);
  return 0;
}

static long change_action(const struct sc_call *call) {
  int signal = (int)call->arg[0];
  if (signal < 1 || signal >= SIGNALS || call->arg[3] != 8) return -EINVAL;
  struct sc_action *action = &signals->now.actions[signal], old = *action, real = {0};
  if (old.flags & SA_RESETHAND && !(BIT(signal) & ENGINES)) {
    SC_SYS(rt_sigaction, signal, NULL, &real, 8);
    if (!real.function) old.function = NULL;
  }
  if (call->arg[1]) {
    struct sc_action wanted = *(struct sc_action *)call->arg[1];
    wanted.mask &= ~(BIT(SIGKILL) | BIT(SIGSTOP));
    long error = install(signal, wanted);
    if (error) return error;
    *action = wanted;
    signals->changed |= BIT(signal);
  }
  return put(call->arg[2], &old, sizeof old);
}

// The mask in the context takes effect when the engine's handler returns.
static long change_mask(const struct sc_call *call) {
  if (call->arg[3] != 8) return -EINVAL;
  uint64_t old = *mask_of(call->context) | signals->now.held;
  if (call->arg[1]) {
    uint64_t given = *(uint64_t *)call->arg[1];
    int how = (int)call->arg[0];
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    uint64_t mask = how == SIG_BLOCK ? old | given : how == SIG_UNBLOCK ? old & ~given : given;
    *mask_of(call->context) = mask & ~ENGINES;
    signals->now.held = mask & ENGINES;
  }
  return put(call->arg[2], &old, sizeof old);
}

static bool is_on(stack_t stack, const ucontext_t *context) {
  return (uintptr_t)context->uc_mcontext.gregs[REG_RSP] - (uintptr_t)stack.ss_sp < stack.ss_size;
}

static void install_stack(void) {
  stack_t stack = real_stack();
  signals->stack_error = SC_SYS(sigaltstack, &stack, NULL);
}

static long change_stack(const struct sc_call *call) {
  stack_t old = signals->now.stack;
  old.ss_flags = !has_stack() ? SS_DISABLE : is_on(old, call->context) ? SS_ONSTACK : 0;
  if (call->arg[0]) {
    stack_t wanted = *(stack_t *)call->arg[0];
    if (wanted.ss_flags == SS_DISABLE) {
      wanted = (stack_t){0};
    } else if (wanted.ss_flags || wanted.ss_size < LEAST_STACK ||
               !sc_pages_open((long)wanted.ss_sp, wanted.ss_size)) {
      return SC_REFUSED(SC_FOR_SIGNAL);
    }
    if (is_on(real_stack(), call->context)) return SC_REFUSED(SC_FOR_SIGNAL);
    signals->now.stack = wanted;
    signals->has_other_stack = true;
    call->context->uc_stack = real_stack();
    void *place;  // the kernel does not replace the stack that its caller is on
    sc_detour(&place, signals->small_stack + sizeof signals->small_stack, install_stack);
    if (signals->stack_error) return SC_REFUSED(SC_FOR_SIGNAL);
  }
  return put(call->arg[1], &old, sizeof old);
}

static long list_pending(const struct sc_call *call) {
  uint64_t pending = 0;
  SC_SYS(rt_sigpending, &pending, 8);
  pending &= *mask_of(call->context);
  return put(call->arg[0], &pending, sizeof pending);
}

long sc_signals_call(const struct sc_call *call) {
  switch (call->number) {
    case SYS_rt_sigaction:
      return change_action(call);
    case SYS_rt_sigprocmask:
      return change_mask(call);
    case SYS_sigaltstack:
      return change_stack(call);
    case SYS_rt_sigpending:
      return list_pending(call);
    case SYS_rt_sigreturn:  // the program goes on to make that call again, where it is not trapped
      if (signals->now.held) return SC_REFUSED(SC_FOR_SIGNAL);
      call->context->uc_mcontext.gregs[REG_RIP] = (greg_t)sc_sigreturn;
      return 0;
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill:
      return (pid_t)call->arg[0] == signals->pid ? sc_pass(call) : SC_REFUSED(SC_FOR_SIGNAL);
    case SYS_getpid:
    case SYS_gettid:
      return signals->pid;
    default:
      return SC_NOT_MINE;
  }
}

bool sc_signals_is_fatal(int signal) { return !signals->now.actions[signal].function; }

bool sc_signals_forward(siginfo_t *info, ucontext_t *context) {
  struct sc_action action = signals->now.actions[SIGSEGV];
  uint64_t held = signals->now.held;
  if ((uintptr_t)action.function == (uintptr_t)SIG_IGN || held & BIT(SIGSEGV) || !has_stack() ||
      !(action.flags & SA_ONSTACK)) {
    return false;
  }
  if (action.flags & SA_RESETHAND) signals->now.actions[SIGSEGV].function = NULL;
  signals->changed |= BIT(SIGSEGV);
  signals->now.held |= (action.mask & ENGINES) | (action.flags & SA_NODEFER ? 0 : BIT(SIGSEGV));
  set_mask((*mask_of(context) | action.mask) & ~ENGINES);
  action.function(SIGSEGV, info, context);
  signals->now.held = held;
  return true;
}

void sc_signals_prepare(void) { signals = sc_own_memory(sizeof *signals); }

bool sc_signals_take(sc_handler *engine) {
  struct belief *first = &signals->first;
  signals->pid = (pid_t)SC_SYS(getpid, 0);
  signals->engine = sc_engine_action(engine, SA_ONSTACK);
  SC_SYS(rt_sigprocmask, SIG_SETMASK, &all, &signals->first_mask, 8);
  first->held = signals->first_mask & ENGINES;
  for (int signal = 1; signal < SIGNALS; signal++) {
    struct sc_action *action = &first->actions[signal];
    SC_SYS(rt_sigaction, signal, NULL, action, 8);
    if (action->flags & SA_RESETHAND) signals->one_shot |= BIT(signal);
    if (action->mask & ENGINES) signals->changed |= BIT(signal);
  }
  signals->changed |= ENGINES | FAULTS;
  signals->has_other_stack = true;

  SC_SYS(sigaltstack, NULL, &first->stack);
  sc_copy(&signals->now, first, sizeof *first);
  uintptr_t start = (uintptr_t)first->stack.ss_sp, size = first->stack.ss_size;
  return !size ||
         (size >= LEAST_STACK && !first->stack.ss_flags && sc_pages_pin(start, start + size));
}

bool sc_signals_restore(bool may_be_pending) {
  static const struct timespec at_once;
  while (may_be_pending && SC_SYS(rt_sigtimedwait, &all, NULL, &at_once, 8) > 0) continue;

  bool ok = true;
  for (uint64_t left = signals->changed | signals->one_shot; left; left &= left - 1) {
    int signal = __builtin_ctzl(left) + 1;
    ok &= !install(signal, signals->now.actions[signal] = signals->first.actions[signal]);
  }
  signals->changed = 0;
  signals->now.held = signals->first.held;
  signals->now.stack = signals->first.stack;
  if (signals->has_other_stack) install_stack();
  signals->has_other_stack = false;
  return ok && !signals->stack_error;
}

void sc_signals_unblock(void) { set_mask(signals->first_mask & ~ENGINES); }
