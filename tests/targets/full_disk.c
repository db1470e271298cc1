// A preloaded library that makes one folder's disk look full, without any privilege.
//
// While the file $FULL_SWITCH exists, writes below $FULL_FOLDER fail with ENOSPC. If it is empty,
// that is all, as under a quota. Otherwise it holds the free bytes that statvfs is to report, and
// only what is larger than that fails.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum { ROOMY = -2, QUOTA = -1 };

static long room_at(const char *path) {
  const char *folder = getenv("FULL_FOLDER"), *switch_path = getenv("FULL_SWITCH");
  if (!folder || strncmp(path, folder, strlen(folder))) return ROOMY;
  int fd = (int)syscall(SYS_openat, AT_FDCWD, switch_path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return ROOMY;
  char text[32] = "";
  long size = syscall(SYS_read, fd, text, sizeof text - 1);
  syscall(SYS_close, fd);
  return size > 0 ? atol(text) : QUOTA;
}

static int lacks_room(int fd, size_t size) {
  char link[32], path[4096] = "";
  int before = errno;
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
  long room = room_at(path);
  int lacks = room != ROOMY && (long)size > room;
  errno = lacks ? ENOSPC : before;
  return lacks;
}

ssize_t write(int fd, const void *data, size_t size) {
  return lacks_room(fd, size) ? -1 : syscall(SYS_write, fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
  return lacks_room(fd, size) ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int posix_fallocate(int fd, off_t offset, off_t size) {
  if (lacks_room(fd, (size_t)size)) return ENOSPC;
  return syscall(SYS_fallocate, fd, 0, offset, size) ? errno : 0;
}

int posix_fallocate64(int fd, off64_t offset, off64_t size) {
  return posix_fallocate(fd, offset, size);
}

int statvfs64(const char *path, struct statvfs64 *disk) {
  if (NEXT(statvfs64)(path, disk)) return -1;
  long room = room_at(path);
  if (room >= 0) disk->f_bfree = disk->f_bavail = (unsigned long)room / disk->f_frsize;
  return 0;
}
