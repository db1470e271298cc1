// The sanitizer runtimes' public interface, found by name since any of it may be absent.
#include <dlfcn.h>
#include <string.h>

#include "shim/shim.h"

#define FIND(member, library, name) (*(void **)&runtime.member = dlsym(library, name))

static struct {
  void (*set_report_fd)(void *);
  void (*set_gcc_ubsan_report_fd)(void *);
  void (*disable_checks)(void), (*enable_checks)(void);
  void (*unpoison)(const volatile void *, size_t);
  void (*unpoison_param)(size_t);
  void (*poison)(const volatile void *, size_t);
  size_t (*allocated_bytes)(void);
  int (*leak_check)(void);
} runtime;

void sc_runtime_find(void) {
  FIND(set_report_fd, RTLD_DEFAULT, "__sanitizer_set_report_fd");
  FIND(disable_checks, RTLD_DEFAULT, "__msan_scoped_disable_interceptor_checks");
  FIND(enable_checks, RTLD_DEFAULT, "__msan_scoped_enable_interceptor_checks");
  FIND(unpoison, RTLD_DEFAULT, "__msan_unpoison");
  FIND(unpoison_param, RTLD_DEFAULT, "__msan_unpoison_param");
  FIND(poison, RTLD_DEFAULT, "__asan_poison_memory_region");
  FIND(allocated_bytes, RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
  FIND(leak_check, RTLD_DEFAULT, "__lsan_do_recoverable_leak_check");
  // gcc links ASan and UBSan as two libraries, each with a report file of its own.
  void *gcc_ubsan = dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (gcc_ubsan) FIND(set_gcc_ubsan_report_fd, gcc_ubsan, "__sanitizer_set_report_fd");
  dlerror();
}

// The runtime ties the descriptor to a pid, so each new process has to do this.
void sc_runtime_redirect_reports(void) {
  void *fd = (void *)(intptr_t)sc_shim.reports;
  if (runtime.set_report_fd) runtime.set_report_fd(fd);
  if (runtime.set_gcc_ubsan_report_fd) runtime.set_gcc_ubsan_report_fd(fd);
}

void sc_runtime_check_libc_calls(bool check) {
  if (runtime.enable_checks) (check ? runtime.enable_checks : runtime.disable_checks)();
}

void sc_runtime_define(const void *data, size_t size) {
  if (runtime.unpoison) runtime.unpoison(data, size);
}

void sc_runtime_define_arguments(size_t count) {
  if (runtime.unpoison_param) runtime.unpoison_param(count);
}

void sc_runtime_forbid(const void *data, size_t size) {
  if (runtime.poison) runtime.poison(data, size);
}

size_t sc_runtime_allocated(void) {
  return runtime.allocated_bytes ? runtime.allocated_bytes() : 0;
}

// The check's own frames lie over the target's dead ones, whose pointers would count as live.
__attribute__((noinline)) static void scrub_stack(void) {
  volatile uintptr_t words[2048];
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) words[i] = 0;
}

bool sc_runtime_report_leaks(void) {
  if (!runtime.leak_check) return false;
  scrub_stack();
  return runtime.leak_check();
}
