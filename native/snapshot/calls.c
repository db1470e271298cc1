#include "snapshot/calls.h"

#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include "snapshot/clocks.h"
#include "snapshot/descriptors.h"
#include "snapshot/files.h"
#include "snapshot/io.h"
#include "snapshot/memory.h"
#include "snapshot/pages.h"
#include "snapshot/signals.h"
#include "snapshot/tracer.h"

// libc tries the name service's cache before it looks up a user, a host or a service.
static long connect_to_nobody(const struct sc_call *call) {
  const struct sockaddr_un *address = (struct sockaddr_un *)call->arg[1];
  bool is_absent = address->sun_family == AF_UNIX && *address->sun_path &&
                   SC_SYS(access, address->sun_path, 0) == -ENOENT;
  return is_absent ? sc_pass(call) : SC_REFUSED(SC_FOR_CALL);
}

// Programs give up the rights of a set-user-ID file, which they do not have here.
static long keep_identity(const struct sc_call *call, long getter) {
  unsigned ids[3] = {0}, wanted = (unsigned)call->arg[0];
  sc_syscall(getter, (long)&ids[0], (long)&ids[1], (long)&ids[2], 0, 0, 0);
  return ids[0] == wanted && ids[1] == wanted && ids[2] == wanted ? 0 : SC_NOT_MINE;
}

// The calls that change nothing.
static long other_call(const struct sc_call *call) {
  const long *arg = call->arg;
  switch (call->number) {
    case SYS_getppid:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
    case SYS_getpgrp:
    case SYS_getpgid:
    case SYS_getsid:
    case SYS_getpriority:
    case SYS_sched_yield:
      return sc_pass(call);
    case SYS_setuid:
      return keep_identity(call, SYS_getresuid);
    case SYS_setgid:
      return keep_identity(call, SYS_getresgid);
    case SYS_getgroups:
      return sc_pass_filling(call, 1, (unsigned)arg[0] * sizeof(gid_t));
    case SYS_uname:
      return sc_pass_filling(call, 0, sizeof(struct utsname));
    case SYS_sysinfo:
      return sc_pass_filling(call, 0, sizeof(struct sysinfo));
    case SYS_getrandom:
      return sc_pass_filling(call, 0, (size_t)arg[1]);
    case SYS_sched_getaffinity:
      return sc_pass_filling(call, 2, (unsigned)arg[1]);
    case SYS_time:
      return sc_pass_filling(call, 0, sizeof(time_t));
    case SYS_clock_getres:
      return sc_pass_filling(call, 1, sizeof(struct timespec));
    case SYS_gettimeofday:
      if (!sc_pages_open(arg[1], sizeof(struct timezone))) return SC_REFUSED(SC_FOR_MEMORY);
      return sc_pass_filling(call, 0, sizeof(struct timeval));
    case SYS_getrlimit:
      return sc_pass_filling(call, 1, sizeof(struct rlimit));
    case SYS_prlimit64:
      return arg[2] ? SC_REFUSED(SC_FOR_LIMIT) : sc_pass_filling(call, 3, sizeof(struct rlimit));
    case SYS_prctl:
      if ((int)arg[0] == PR_GET_NAME) return sc_pass_filling(call, 1, 16);
      return (int)arg[0] == PR_GET_DUMPABLE ? sc_pass(call) : SC_NOT_MINE;
    case SYS_futex:
      return (arg[1] & FUTEX_CMD_MASK) == FUTEX_WAKE ? sc_pass(call) : SC_REFUSED(SC_FOR_WAIT);
    case SYS_poll:
      if ((int)arg[2]) return SC_REFUSED(SC_FOR_WAIT);
      return sc_pass_filling(call, 0, (unsigned)arg[1] * sizeof(struct pollfd));
    case SYS_socket:
      return (int)arg[0] == AF_UNIX ? sc_descriptors_add(sc_pass(call)) : SC_NOT_MINE;
    case SYS_connect:
      return connect_to_nobody(call);
    default:
      return SC_NOT_MINE;
  }
}

static enum sc_reason reason_for(const struct sc_call *call) {
  switch (call->number) {
    case SYS_clone:
    case SYS_clone3: {
      long flags = call->number == SYS_clone ? call->arg[0] : *(long *)call->arg[0];
      return flags & CLONE_THREAD ? SC_FOR_THREAD : SC_FOR_PROCESS;
    }
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat:
    case SYS_wait4:
      return SC_FOR_PROCESS;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_pause:
    case SYS_select:
    case SYS_pselect6:
    case SYS_ppoll:
    case SYS_rt_sigsuspend:
      return SC_FOR_WAIT;
    case SYS_setrlimit:
      return SC_FOR_LIMIT;
    default:
      return SC_FOR_CALL;
  }
}

static bool maps_to_write(const struct sc_call *call) {
  return call->number == SYS_mmap && (call->arg[3] & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED &&
         call->arg[2] & PROT_WRITE;
}

bool sc_needs_context(long number) {
  switch (number) {
    case SYS_rt_sigprocmask:
    case SYS_rt_sigpending:
    case SYS_rt_sigreturn:
    case SYS_sigaltstack:
    case SYS_sched_yield:  // for the tracer
    case SYS_kill:  // these can bring on a signal, which must find the program's own registers
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_alarm:
    case SYS_setitimer:
      return true;
    default:
      return false;
  }
}

long sc_answer(const struct sc_call *call) {
  static long (*const parts[])(const struct sc_call *) = {
      sc_tracer_call, sc_io_call,      sc_files_call,  sc_descriptors_call,
      sc_memory_call, sc_signals_call, sc_clocks_call, other_call};
  if (maps_to_write(call) && sc_descriptor(call->arg[4]) & SC_INHERITED) {
    return SC_REFUSED(SC_FOR_DESCRIPTOR);
  }
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    long result = parts[i](call);
    if (result != SC_NOT_MINE) return result;
  }
  return SC_REFUSED(reason_for(call));
}
