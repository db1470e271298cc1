#include "snapshot/tracer.h"

#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "snapshot/pages.h"

#define TRACER_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED)
#define TRACER_PID (1 << 30)  // which no process has
#define VECTOR_BYTES 832      // of the XSAVE area, up to the end of the AVX registers

static struct {
  enum { ABSENT, STARTED, RUNNING, ENDED } stage;
  gregset_t waiting;  // the registers of whichever does not run
  char vectors[VECTOR_BYTES];
} *tracer;

static long change_places(const struct sc_call *call) {
  greg_t *running = call->context->uc_mcontext.gregs;
  for (int i = 0; i <= REG_RIP; i++) {
    greg_t other = tracer->waiting[i];
    tracer->waiting[i] = running[i];
    running[i] = other;
  }
  return 0;  // the result of the other's last call: the clone, or the yield
}

static long put(void *to, const void *from, size_t size) {
  if (!sc_pages_open((long)to, size)) return SC_REFUSED(SC_FOR_MEMORY);
  sc_copy(to, from, size);
  return 0;
}

static long trace(const struct sc_call *call) {
  // The check takes the stack pointer from its place, and looks for pointers in the rest.
  struct user_regs_struct registers;
  sc_clear(&registers, sizeof registers);
  sc_copy(&registers, tracer->waiting, REG_RSP * sizeof(greg_t));
  registers.rsp = (uint64_t)tracer->waiting[REG_RSP];

  struct iovec *vector = (struct iovec *)call->arg[3];
  switch (call->arg[0]) {
    case PTRACE_ATTACH:
    case PTRACE_DETACH:
      return 0;
    case PTRACE_GETREGS:
      return put((void *)call->arg[3], &registers, sizeof registers);
    case PTRACE_GETREGSET: {
      bool is_general = call->arg[2] == NT_PRSTATUS;
      size_t size = sc_min(vector->iov_len, is_general ? sizeof registers : VECTOR_BYTES);
      long result = put(&vector->iov_len, &size, sizeof size);
      const void *from = is_general ? (void *)&registers : tracer->vectors;
      return result ? result : put(vector->iov_base, from, size);
    }
    default:
      return SC_REFUSED(SC_FOR_CALL);
  }
}

static long call_of_tracer(const struct sc_call *call) {
  static const int stopped = W_STOPCODE(SIGSTOP);
  switch (call->number) {
    case SYS_ptrace:
      return trace(call);
    case SYS_wait4:
      return put((void *)call->arg[1], &stopped, sizeof stopped) ?: call->arg[0];
    case SYS_getppid:
      return SC_SYS(getpid, 0);
    case SYS_prctl:
    case SYS_sigaltstack:
    case SYS_rt_sigaction:
      return 0;
    case SYS_exit:
      tracer->stage = ENDED;
      return change_places(call);
    default:
      return SC_NOT_MINE;
  }
}

long sc_tracer_call(const struct sc_call *call) {
  if (!call->context) return SC_NOT_MINE;
  if (tracer->stage == RUNNING) return call_of_tracer(call);
  mcontext_t *machine = &call->context->uc_mcontext;
  if (tracer->stage == ABSENT && call->number == SYS_clone && (int)call->arg[0] == TRACER_FLAGS) {
    tracer->stage = STARTED;
    sc_copy(tracer->waiting, machine->gregs, sizeof tracer->waiting);
    tracer->waiting[REG_RSP] = call->arg[1];
    return TRACER_PID;
  }
  if (tracer->stage == STARTED && call->number == SYS_prctl &&
      (int)call->arg[0] == PR_SET_PTRACER) {
    return 0;
  }
  if (tracer->stage == STARTED && call->number == SYS_sched_yield) {
    tracer->stage = RUNNING;
    sc_copy(tracer->vectors, machine->fpregs, VECTOR_BYTES);
    return change_places(call);
  }
  if (tracer->stage == ENDED && call->number == SYS_wait4 && !call->arg[1]) {
    tracer->stage = ABSENT;
    return TRACER_PID;
  }
  return SC_NOT_MINE;
}

void sc_tracer_prepare(void) { tracer = sc_own_memory(sizeof *tracer); }
bool sc_tracer_is_running(void) { return tracer->stage == RUNNING; }
void sc_tracer_restore(void) { tracer->stage = ABSENT; }
