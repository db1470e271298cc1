// Attaches one of afl-fuzz's shared segments, be it System V's or POSIX's.
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base.h"

struct sc_segment {
  uint8_t *base;
  size_t size;
};

static inline struct sc_segment sc_attach_posix(const char *name, bool writable) {
  int fd = shm_open(name, writable ? O_RDWR : O_RDONLY, 0);
  if (fd < 0) return (struct sc_segment){0};
  struct stat file;
  size_t size = fstat(fd, &file) ? 0 : (size_t)file.st_size;
  void *base = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
  syscall(SYS_close, fd);
  return base == MAP_FAILED ? (struct sc_segment){0} : (struct sc_segment){base, size};
}

// By the variable that names it. `base` is NULL if there is none.
static inline struct sc_segment sc_attach_segment(const char *variable, bool writable) {
  const char *name = getenv(variable);
  if (!name) return (struct sc_segment){0};
  if (*name == '/') return sc_attach_posix(name, writable);
  struct shmid_ds about;
  int id = atoi(name);
  if (shmctl(id, IPC_STAT, &about)) return (struct sc_segment){0};
  void *base = shmat(id, NULL, writable ? 0 : SHM_RDONLY);
  return base == (void *)-1 ? (struct sc_segment){0} : (struct sc_segment){base, about.shm_segsz};
}
