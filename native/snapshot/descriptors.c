#include "snapshot/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "snapshot/pages.h"

#define MAX_FD 4096
#define MEMORY_DEVICES 1  // the major number of /dev/null, /dev/zero and /dev/urandom
#define NULL_DEVICE 3

struct descriptor {
  uint8_t first, now;  // enum sc_descriptor
  bool is_hidden, has_changed, closes_on_exec;
  int backup;  // a hidden copy, once a run has closed or replaced it
};

static struct {
  struct descriptor all[MAX_FD];
  int changed[MAX_FD];
  size_t changed_count;
} *descriptors;

unsigned sc_descriptor(long fd) {
  return (unsigned)fd < MAX_FD ? descriptors->all[(unsigned)fd].now : 0;
}

static long hidden_copy(long fd) {
  struct rlimit limit = {0};
  SC_SYS(getrlimit, RLIMIT_NOFILE, &limit);
  long copy = SC_SYS(fcntl, fd, F_DUPFD_CLOEXEC, sc_min(limit.rlim_cur * 7 / 8, 950));
  if (copy < 0 || copy >= MAX_FD || descriptors->all[copy].first) {
    SC_SYS(close, copy);
    return -1;
  }
  descriptors->all[copy].is_hidden = true;
  return copy;
}

int sc_descriptors_hide(long fd) {
  long copy = hidden_copy(fd);
  SC_SYS(close, fd);
  return (int)copy;
}

// Returns false if the descriptor could not be put back after a change.
static bool will_change(unsigned fd) {
  if (fd >= MAX_FD || descriptors->all[fd].is_hidden) return false;
  struct descriptor *descriptor = &descriptors->all[fd];
  if (descriptor->has_changed) return true;
  if (descriptor->first && descriptor->backup <= 0 &&
      (descriptor->backup = (int)hidden_copy(fd)) < 0) {
    return false;
  }
  descriptors->changed[descriptors->changed_count++] = (int)fd;
  return descriptor->has_changed = true;
}

static long add(long fd, unsigned kind) {
  if (fd < 0) return fd;
  if (!will_change((unsigned)fd)) return SC_SYS(close, fd), SC_REFUSED(SC_FOR_DESCRIPTOR);
  descriptors->all[fd].now = (uint8_t)kind;
  return fd;
}

long sc_descriptors_add(long result) { return add(result, SC_OPEN); }

static long close_one(unsigned fd) {
  if (!sc_descriptor(fd)) return -EBADF;
  if (!will_change(fd)) return SC_REFUSED(SC_FOR_DESCRIPTOR);
  descriptors->all[fd].now = 0;
  return SC_SYS(close, fd);
}

static long close_many(const struct sc_call *call) {
  unsigned first = (unsigned)call->arg[0], last = (unsigned)call->arg[1];
  if (first > last || (int)call->arg[2]) return SC_REFUSED(SC_FOR_DESCRIPTOR);
  for (unsigned fd = first; fd <= last && fd < MAX_FD; fd++) {
    if (sc_is_refused(close_one(fd))) return SC_REFUSED(SC_FOR_DESCRIPTOR);
  }
  return 0;
}

static long make_pipe(const struct sc_call *call) {
  long result = sc_pass_filling(call, 0, 2 * sizeof(int));
  if (result) return result;
  const int *ends = (int *)call->arg[0];
  bool has_both = (sc_descriptors_add(ends[0]) >= 0) & (sc_descriptors_add(ends[1]) >= 0);
  return has_both ? 0 : SC_REFUSED(SC_FOR_DESCRIPTOR);
}

static long control(const struct sc_call *call, unsigned kind) {
  switch ((int)call->arg[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
      return add(sc_pass(call), kind);
    case F_GETFD:
    case F_GETFL:
      return sc_pass(call);
    case F_GETLK:
      return sc_pass_filling(call, 2, sizeof(struct flock));
    case F_SETFD:
      return will_change((unsigned)call->arg[0]) ? sc_pass(call) : SC_REFUSED(SC_FOR_DESCRIPTOR);
    case F_SETFL:
    case F_SETLK:
      return kind & SC_INHERITED ? SC_REFUSED(SC_FOR_DESCRIPTOR) : sc_pass(call);
    default:
      return SC_REFUSED(SC_FOR_DESCRIPTOR);
  }
}

long sc_descriptors_call(const struct sc_call *call) {
  unsigned kind = sc_descriptor(call->arg[0]);
  switch (call->number) {
    case SYS_close:
      return close_one((unsigned)call->arg[0]);
    case SYS_close_range:
      return close_many(call);
    case SYS_dup:
      return kind ? add(sc_pass(call), kind) : -EBADF;
    case SYS_dup2:
    case SYS_dup3:
      if (!kind) return -EBADF;
      if (!will_change((unsigned)call->arg[1])) return SC_REFUSED(SC_FOR_DESCRIPTOR);
      return add(sc_pass(call), kind);
    case SYS_fcntl:
      return kind ? control(call, kind) : -EBADF;
    case SYS_pipe:
    case SYS_pipe2:
      return make_pipe(call);
    case SYS_memfd_create:
    case SYS_eventfd2:
      return sc_descriptors_add(sc_pass(call));
    default:
      return SC_NOT_MINE;
  }
}

static unsigned kind_of(int fd, bool rewinds) {
  struct stat file = {0};
  SC_SYS(fstat, fd, &file);
  bool is_output = fd == 1 || fd == 2;  // a refused run's output may come twice
  if (S_ISCHR(file.st_mode) && file.st_rdev >> 8 == MEMORY_DEVICES) {
    bool is_writable = SC_SYS(fcntl, fd, F_GETFL) & O_ACCMODE;
    return is_writable && (file.st_rdev & 0xff) == NULL_DEVICE ? SC_SINK : 0;
  }
  if (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode)) {
    return SC_NO_READ | (is_output ? 0 : SC_NO_WRITE);
  }
  if (is_output || (SC_SYS(fcntl, fd, F_GETFL) & O_ACCMODE) == O_WRONLY) return 0;
  return SC_NO_WRITE | (rewinds || fd == 0 ? 0 : SC_NO_READ);
}

bool sc_descriptors_take(int reports, bool rewinds) {
  descriptors = sc_own_memory(sizeof *descriptors);
  long folder = SC_SYS(open, "/proc/self/fd", O_RDONLY | O_DIRECTORY), size;
  _Alignas(struct dirent64) char entries[2048];
  while ((size = SC_SYS(getdents64, folder, entries, sizeof entries)) > 0) {
    for (const char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
      const char *name = ((struct dirent64 *)at)->d_name;
      if (*name == '.') continue;
      int fd = (int)sc_read_number(&name, 10);
      if (fd >= MAX_FD) return false;
      if (fd == folder) continue;
      struct descriptor *descriptor = &descriptors->all[fd];
      unsigned kind = SC_OPEN | SC_INHERITED | (fd == reports ? 0 : kind_of(fd, rewinds));
      descriptor->first = descriptor->now = (uint8_t)kind;
      descriptor->closes_on_exec = SC_SYS(fcntl, fd, F_GETFD) & FD_CLOEXEC;
    }
  }
  SC_SYS(close, folder);
  return !size;
}

bool sc_descriptors_restore(void) {
  bool ok = true;
  while (descriptors->changed_count) {
    int fd = descriptors->changed[--descriptors->changed_count];
    struct descriptor *descriptor = &descriptors->all[fd];
    if (descriptor->first) {
      ok &= SC_SYS(dup3, descriptor->backup, fd, descriptor->closes_on_exec ? O_CLOEXEC : 0) == fd;
    } else if (descriptor->now) {
      SC_SYS(close, fd);
    }
    descriptor->now = descriptor->first;
    descriptor->has_changed = false;
  }
  return ok;
}
