#include "shim/reports.h"

#include <dirent.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/state.h"
#include "snapshot/snapshot.h"

#define MAX_FRAMES 250

void sc_print(const char *format, ...) {
  char line[PATH_MAX + 128];
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  syscall(SYS_write, sc_shim.reports, line, sc_min(size, sizeof line - 1));
}

static void report_frame(int number, uintptr_t address) {
  static char executable[PATH_MAX];
  if (!*executable && readlink("/proc/self/exe", executable, PATH_MAX - 1) < 0) *executable = '?';
  Dl_info info;
  struct link_map *module;
  if (dladdr1((void *)address, &info, (void **)&module, RTLD_DL_LINKMAP)) {
    sc_print("    #%d 0x%lx  (%s+0x%lx)\n", number, address,
             *module->l_name ? module->l_name : executable, address - module->l_addr);
  } else {
    sc_print("    #%d 0x%lx  (<unknown module>)\n", number, address);
  }
}

void sc_print_stack(uintptr_t pc) {
  void *frames[MAX_FRAMES];
  int count = backtrace(frames, MAX_FRAMES), top = 0;
  while (pc && top < count && (uintptr_t)frames[top] != pc) top++;
  report_frame(0, pc ? pc : (uintptr_t)sc_print_stack);
  for (int i = top + 1; i < count; i++) report_frame(i - top, (uintptr_t)frames[i] - 1);
}

void sc_load_unwinder(void) {
  void *frame;
  backtrace(&frame, 1);
}

uint32_t sc_report_position(void) {
  sc_snapshot_pause();
  long position = syscall(SYS_lseek, sc_shim.reports, 0, SEEK_CUR);
  sc_snapshot_resume();
  return position < 0 ? sc_shim.shared->report_start : (uint32_t)position;
}

void sc_report_rewind(uint32_t position) {
  syscall(SYS_lseek, sc_shim.reports, position, SEEK_SET);
}

// Copies a log and frees what it copied. The runtime goes on writing at its own offset.
static void collect(const char *name) {
  char path[PATH_MAX + 300], text[4096];
  snprintf(path, sizeof path, "%s/%s", sc_shim.setup.log_folder, name);
  long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  if (fd < 0) return;
  for (long size; (size = syscall(SYS_read, fd, text, sizeof text)) > 0;) {
    long start = 0;
    while (start < size && !text[start]) start++;  // the hole that an earlier call left
    if (syscall(SYS_write, sc_shim.reports, text + start, size - start) < 0) break;
  }
  syscall(SYS_ftruncate, fd, 0);
  syscall(SYS_close, fd);
}

void sc_collect_own_log(void) {
  if (!sc_shim.setup.has_own_log) return;
  char name[32];
  snprintf(name, sizeof name, "log.%d", getpid());
  sc_snapshot_pause();
  collect(name);
  sc_snapshot_resume();
}

// Not with opendir, whose malloc would change the heap that the children start with.
void sc_collect_logs(bool ended) {
  long folder = syscall(SYS_openat, AT_FDCWD, sc_shim.setup.log_folder, O_RDONLY | O_DIRECTORY);
  _Alignas(struct dirent64) char entries[2048];
  for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (const char *at = entries; at < entries + size;) {
      const struct dirent64 *entry = (const struct dirent64 *)at;
      at += entry->d_reclen;
      if (entry->d_name[0] == '.') continue;
      collect(entry->d_name);
      if (ended) syscall(SYS_unlinkat, folder, entry->d_name, 0);
    }
  }
  syscall(SYS_close, folder);
}
