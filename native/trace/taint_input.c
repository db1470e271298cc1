// Labels the input's bytes as the program reads them.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/taint.h"

#define LABELS 8

static label label_at(size_t offset) {
  const struct sc_trace *trace = SC_TRACER.trace;
  size_t unit = trace ? trace->label_unit : 0;
  size_t number =
      unit && offset >= trace->label_start ? (offset - trace->label_start) / unit : LABELS;
  return number < LABELS ? (label)(1 << number) : 0;
}

static void label_input(const void *data, size_t size, size_t offset) {
  dfsan_set_label(0, data, size);
  const struct sc_trace *trace = SC_TRACER.trace;
  size_t start = trace->label_start, unit = trace->label_unit;
  for (size_t i = 0; i < LABELS; i++, start += unit) {
    size_t from = sc_max(start, offset), to = sc_min(start + unit, offset + size);
    if (from < to) dfsan_set_label(label_at(from), (const char *)data + (from - offset), to - from);
  }
}

__attribute__((constructor(101))) static void offer_labels(void) { SC_TRACER.label = label_input; }

static bool is_input(int fd) {
  struct stat about;
  return SC_TRACER.trace && !fstat(fd, &about) && about.st_ino == SC_TRACER.input_inode &&
         about.st_dev == SC_TRACER.input_device;
}

// Where the next byte lies in the input, or -1 for any other file.
static off_t offset_of(int fd) { return is_input(fd) ? lseek(fd, 0, SEEK_CUR) : -1; }
static off_t offset_in(FILE *file) { return is_input(fileno(file)) ? ftello(file) : -1; }

static void was_read(const void *data, ssize_t size, off_t offset, label *result) {
  *result = 0;
  if (size <= 0) return;
  offset < 0 ? dfsan_set_label(0, data, (size_t)size)
             : label_input(data, (size_t)size, (size_t)offset);
}

SC_EXPORT ssize_t __wrap___dfsw_read(int fd, void *to, size_t room, label, label, label,
                                     label *result) {
  off_t offset = offset_of(fd);
  ssize_t size = read(fd, to, room);
  was_read(to, size, offset, result);
  return size;
}

SC_EXPORT ssize_t __wrap___dfsw_pread(int fd, void *to, size_t room, off_t offset, label, label,
                                      label, label, label *result) {
  ssize_t size = pread(fd, to, room, offset);
  was_read(to, size, is_input(fd) ? offset : -1, result);
  return size;
}

SC_EXPORT size_t __dfsw_fread(void *to, size_t size, size_t room, FILE *file, label, label, label,
                              label, label *result) {
  off_t offset = offset_in(file);
  size_t count = fread(to, size, room, file);
  was_read(to, (ssize_t)(count * size), offset, result);
  return count;
}

SC_EXPORT char *__wrap___dfsw_fgets(char *to, int room, FILE *file, label, label, label,
                                    label *result) {
  off_t offset = offset_in(file);
  char *line = fgets(to, room, file);
  was_read(to, line ? (ssize_t)strlen(line) + 1 : 0, offset, result);
  return line;
}

SC_EXPORT int __dfsw_fgetc(FILE *file, label, label *result) {
  off_t offset = offset_in(file);
  *result = offset < 0 ? 0 : label_at((size_t)offset);
  return fgetc(file);
}

SC_EXPORT int __dfsw_getchar(label *result) { return __dfsw_fgetc(stdin, 0, result); }

SC_EXPORT void *__dfsw_mmap(void *hint, size_t size, int access, int flags, int fd, off_t offset,
                            label, label, label, label, label, label, label *result) {
  void *start = mmap(hint, size, access, flags, fd, offset);
  was_read(start, start != MAP_FAILED && is_input(fd) ? (ssize_t)size : 0, offset, result);
  return start;
}

#define SAME_AS(name, other) SC_EXPORT __typeof__(name) other __attribute__((alias(#name)))

SAME_AS(__dfsw_fgetc, __dfsw_getc);
SAME_AS(__dfsw_mmap, __dfsw_mmap64);
SAME_AS(__wrap___dfsw_pread, __dfsw_pread64);
