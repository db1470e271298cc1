#include "snapshot/snapshot.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "snapshot/calls.h"
#include "snapshot/clocks.h"
#include "snapshot/descriptors.h"
#include "snapshot/files.h"
#include "snapshot/memory.h"
#include "snapshot/pages.h"
#include "snapshot/prefix.h"
#include "snapshot/shortcuts.h"
#include "snapshot/signals.h"
#include "snapshot/tracer.h"

#define WAS_A_WRITE 2  // in a page fault's error code

extern const ptrdiff_t __rseq_offset __attribute__((weak));

static struct {
  char stack[256 << 10];
  _Alignas(16) char floating_point[512];
  struct sc_run_end last;
  void *place;             // on the program's stack, where each run starts
  volatile char dispatch;  // the kernel reads it at each system call
  unsigned pauses;
  bool blocks_signals;  // the run that ended did
  volatile bool is_interrupted;
} *engine;

static struct sc_host host;

static void *top_of_stack(void) { return engine->stack + sizeof engine->stack; }

// A host gives the input of a runner that dies to a fork.
static void give_up(void) { SC_SYS(exit_group, 126); }

static void start_next_run(void) {
  sc_signals_unblock();
  int error = errno;
  host.between_runs(engine->last);
  errno = error;
  sc_clocks_start();
  __asm__ volatile("fxrstor64 %0" : : "m"(engine->floating_point));
  sc_snapshot_resume();
}

static void restore(void) {
  bool may_be_pending = engine->blocks_signals || sc_clocks_have_timer();
  struct sc_run_end last = engine->last;
  bool is_repeated = last.how == SC_RUN_REFUSED || (host.repeats && host.repeats(last));
  sc_clocks_restore();
  sc_tracer_restore();
  if (!sc_descriptors_restore() || !sc_files_restore(is_repeated) ||
      !sc_signals_restore(may_be_pending) || !sc_memory_restore()) {
    give_up();
  }
  sc_shortcuts_make();
  start_next_run();
}

// `context` is NULL in a shortcut, where signals are not blocked yet.
static _Noreturn void end_run(const ucontext_t *context, struct sc_run_end end) {
  if (engine->pauses) give_up();  // it is the host that has failed
  uint64_t mask = context ? *(const uint64_t *)&context->uc_sigmask : ~0ul;
  if (!context) SC_SYS(rt_sigprocmask, SIG_SETMASK, &mask, &mask, sizeof mask);
  sc_snapshot_pause();
  if (engine->is_interrupted) end = (struct sc_run_end){SC_RUN_REFUSED, 0, SC_FOR_TIME};
  if (end.how != SC_RUN_REFUSED && sc_files_name_pid()) {
    end = (struct sc_run_end){SC_RUN_REFUSED, 0, SC_FOR_FILE};
  }
  engine->is_interrupted = false;
  engine->last = end;
  engine->blocks_signals = mask;
  sc_return_again(&engine->place, top_of_stack(), restore);
}

static _Noreturn void refuse(const ucontext_t *context, enum sc_reason reason, long call) {
  end_run(context, (struct sc_run_end){SC_RUN_REFUSED, (int)call, reason});
}

static long answer(const struct sc_call *call) {
  if (!sc_tracer_is_running() && (call->number == SYS_exit_group || call->number == SYS_exit)) {
    end_run(call->context,
            (struct sc_run_end){.how = SC_RUN_EXITED, .number = call->arg[0] & 0xff});
  }
  long result = sc_answer(call);
  if (!sc_is_refused(result)) return result;
  refuse(call->context, (enum sc_reason)(SC_NOT_MINE - result), call->number);
}

static long on_shortcut(const struct sc_call *call) {
  return sc_needs_context(call->number) ? SC_NOT_MINE : answer(call);
}

static void on_trap(const siginfo_t *info, ucontext_t *context) {
  if (!sc_is_trapped_call(info)) refuse(context, SC_FOR_SIGNAL, 0);
  sc_shortcuts_unwind(context);
  struct sc_call call = sc_trapped_call(info, context);
  if (!sc_needs_context(call.number)) sc_shortcuts_note(call.caller);
  context->uc_mcontext.gregs[REG_RAX] = answer(&call);
  if (sc_clocks_have_timer()) sc_shortcuts_allow(false);  // which a signal must not interrupt
}

// Returns false for a fault of the program's own, which is just as it would be in a fork.
static bool on_fault(const siginfo_t *info, ucontext_t *context) {
  uintptr_t address = (uintptr_t)info->si_addr;
  // The kernel may have found no open page for a signal's frame.
  if (info->si_code == SI_KERNEL) refuse(context, SC_FOR_CRASH, 0);
  if (info->si_code != SEGV_ACCERR) return false;
  bool is_write = context->uc_mcontext.gregs[REG_ERR] & WAS_A_WRITE;
  if (is_write && sc_pages_take_fault(address)) return true;
  const struct sc_region *region = sc_region_of(address);
  bool is_guard = region->kind == SC_SHARED && !region->protection;
  if (region->is_limited || region->kind == SC_HEAP_ROOM || is_guard) {
    refuse(context, SC_FOR_CRASH, 0);
  }
  if (is_write && region->kind == SC_WRITABLE) refuse(context, SC_FOR_MEMORY, 0);
  return false;
}

// A shortcut must finish, though its call may have failed for this.
static void on_interrupt(const ucontext_t *context) {
  if (engine->pauses) return;
  engine->is_interrupted = true;
  if (!sc_is_in_shortcut()) refuse(context, SC_FOR_TIME, 0);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  if (signal == SIGSYS && info->si_code == SI_QUEUE) return on_interrupt(context);
  if (sc_is_in_shortcut()) give_up();
  if (signal == SIGSYS) return on_trap(info, context);
  if (signal == SIGSEGV && on_fault(info, context)) return;
  if (sc_signals_is_fatal(signal)) {
    end_run(context, (struct sc_run_end){.how = SC_RUN_SIGNALLED, .number = signal});
  }
  if (!sc_signals_forward(info, context)) refuse(context, SC_FOR_SIGNAL, 0);
}

// The kernel writes to the thread's rseq area whenever it pleases.
static bool pin_rseq(void) {
  uintptr_t thread;
  __asm__("mov %%fs:0, %0" : "=r"(thread));
  uintptr_t area = thread + (uintptr_t)(&__rseq_offset ? __rseq_offset : 0);
  return sc_pages_pin(area, area + 32);
}

static void take(void) {
  if (!sc_descriptors_take(host.reports, host.rewinds)) host.fail(SC_FOR_START_UP);
  int pagemap = sc_descriptors_hide(SC_SYS(open, "/proc/self/pagemap", O_RDONLY));
  sc_pages_prepare(pagemap);
  sc_clocks_prepare();
  sc_files_prepare();
  sc_shortcuts_prepare(on_shortcut);
  sc_signals_prepare();
  sc_tracer_prepare();
  if (pagemap < 0 || !sc_memory_prepare() || !sc_regions_read() ||
      !sc_memory_take((uintptr_t)engine->place) || !pin_rseq() || !sc_signals_take(on_signal) ||
      !sc_signals_restore(false) || !sc_pages_protect()) {
    host.fail(SC_FOR_START_UP);
  }
  start_next_run();
}

static void take_here(bool has_open_file) {
  if (has_open_file) host.fail(SC_FOR_START_UP);  // whose offset nobody would put back
  engine = sc_own_memory(sizeof *engine);
  engine->pauses = 1;
  if (!sc_trap_calls(&engine->dispatch)) host.fail(SC_FOR_KERNEL);
  __asm__ volatile("fxsave64 %0" : "=m"(engine->floating_point));
  sc_detour(&engine->place, top_of_stack(), take);
}

void sc_snapshot_take(const struct sc_host *given) {
  sc_copy(&host, given, sizeof host);
  if (!host.skips_prefix || !sc_prefix_start(host.coverage, take_here)) take_here(false);
}

bool sc_snapshot_is_taken(void) { return engine; }

void sc_snapshot_pause(void) {
  if (!engine || engine->pauses++) return;
  sc_shortcuts_allow(false);
  engine->dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
}

void sc_snapshot_resume(void) {
  if (!engine || --engine->pauses) return;
  engine->dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
  sc_shortcuts_allow(!sc_clocks_have_timer());
}
