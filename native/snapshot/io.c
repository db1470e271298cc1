#include "snapshot/io.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#include "snapshot/clocks.h"
#include "snapshot/descriptors.h"
#include "snapshot/pages.h"

#define SMALL_READ (4 * SC_PAGE)
#define MAX_VECTORS 1024

// A call is made with all signals blocked, so no timer would end its wait.
static bool could_miss_timer(long fd, short event) {
  return sc_clocks_have_timer() && !SC_SYS(poll, (&(struct pollfd){(int)fd, event, 0}), 1, 0);
}

// Opens no more of a large buffer than the file can fill.
static long read_into_buffer(const struct sc_call *call) {
  size_t size = (size_t)call->arg[2];
  struct stat file = {0};
  if (size > SMALL_READ && !SC_SYS(fstat, call->arg[0], &file) && S_ISREG(file.st_mode) &&
      file.st_size) {
    size = sc_min(size, (size_t)file.st_size);
  }
  return sc_pass_filling(call, 1, size);
}

static long read_into_vectors(const struct sc_call *call) {
  const struct iovec *vectors = (struct iovec *)call->arg[1];
  for (size_t i = 0; i < sc_min((size_t)call->arg[2], MAX_VECTORS); i++) {
    if (!sc_pages_open((long)vectors[i].iov_base, vectors[i].iov_len)) {
      return SC_REFUSED(SC_FOR_MEMORY);
    }
  }
  return sc_pass(call);
}

static long control_device(const struct sc_call *call) {
  switch ((unsigned)call->arg[1]) {
    case TCGETS:
    case TIOCGWINSZ:
    case TIOCGPGRP:
    case FIONREAD:
      return sc_pass_filling(call, 2, sizeof(struct termios));
    default:
      return SC_REFUSED(SC_FOR_CALL);
  }
}

enum use { NONE, ASKS, MOVES, READS_AT, READS, WRITES, CHANGES };

static enum use use_of(const struct sc_call *call) {
  switch (call->number) {
    case SYS_fstat:
    case SYS_fstatfs:
    case SYS_ioctl:
    case SYS_fadvise64:
    case SYS_fsync:
    case SYS_fdatasync:
      return ASKS;
    case SYS_lseek:
      return !call->arg[1] && (int)call->arg[2] == SEEK_CUR ? ASKS : MOVES;
    case SYS_pread64:
    case SYS_preadv:
      return READS_AT;
    case SYS_read:
    case SYS_readv:
    case SYS_getdents:
    case SYS_getdents64:
      return READS;
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
      return WRITES;
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_fchmod:
    case SYS_fchown:
    case SYS_flock:
      return CHANGES;
    default:
      return NONE;
  }
}

long sc_io_call(const struct sc_call *call) {
  enum use use = use_of(call);
  if (use == NONE) return SC_NOT_MINE;
  unsigned kind = sc_descriptor(call->arg[0]);
  if (!kind) return -EBADF;
  if (kind & SC_SINK && call->number == SYS_write && !(call->arg[2] >> 30)) return call->arg[2];
  // An inherited pipe has no offset, and the kernel says so.
  bool has_offset =
      use != MOVES || !(kind & SC_NO_READ) || SC_SYS(lseek, call->arg[0], 0, SEEK_CUR) >= 0;
  if (((use == READS || (use == MOVES && has_offset)) && kind & SC_NO_READ) ||
      (use == WRITES && kind & SC_NO_WRITE) || (use == CHANGES && kind & SC_INHERITED)) {
    return SC_REFUSED(SC_FOR_DESCRIPTOR);
  }
  if ((use == READS || use == WRITES) &&
      could_miss_timer(call->arg[0], use == READS ? POLLIN : POLLOUT)) {
    return SC_REFUSED(SC_FOR_WAIT);
  }
  switch (call->number) {
    case SYS_fstat:
      return sc_pass_filling(call, 1, sizeof(struct stat));
    case SYS_fstatfs:
      return sc_pass_filling(call, 1, sizeof(struct statfs));
    case SYS_ioctl:
      return control_device(call);
    case SYS_read:
    case SYS_pread64:
    case SYS_getdents:
    case SYS_getdents64:
      return read_into_buffer(call);
    case SYS_readv:
    case SYS_preadv:
      return read_into_vectors(call);
    default:
      return sc_pass(call);
  }
}
