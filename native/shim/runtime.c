// The sanitizer runtimes' public interface, found by name since any of it may be absent.
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/shim.h"

#define FIND(member, library, name) (*(void **)&runtime.member = dlsym(library, name))
#define FIND_ANYWHERE(member, name) \
  (*(void **)&runtime.member =      \
       sc_shim.setup.member ? sc_in_executable(sc_shim.setup.member) : dlsym(RTLD_DEFAULT, name))

static struct {
  void (*set_report_fd)(void *);
  void (*set_gcc_ubsan_report_fd)(void *);
  void (*disable_checks)(void), (*enable_checks)(void);
  void (*unpoison)(const volatile void *, size_t);
  void (*unpoison_param)(size_t);
  void (*poison)(const volatile void *, size_t);
  size_t (*allocated_bytes)(void);
  int (*leak_check)(void);
  void (*ubsan_handler)(void *);
} runtime;

void *sc_in_executable(uint64_t address) { return (void *)(_r_debug.r_map->l_addr + address); }

// gcc's UBSan starts at its first report, and then closes the descriptor that it was given and goes
// back to standard error. So its first report is one of ours, which nobody sees.
static void start_ubsan(void) {
  static struct {
    struct {
      const char *file;
      uint32_t line, column;
    } place, attribute_place;
    int argument;
  } null_argument = {.place = {"sidecar", 1, 1}};
  int saved = dup(STDERR_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  runtime.ubsan_handler(&null_argument);
  dup2(saved, STDERR_FILENO);
  syscall(SYS_close, saved);
}

void sc_runtime_find(void) {
  FIND_ANYWHERE(set_report_fd, "__sanitizer_set_report_fd");
  FIND(disable_checks, RTLD_DEFAULT, "__msan_scoped_disable_interceptor_checks");
  FIND(enable_checks, RTLD_DEFAULT, "__msan_scoped_enable_interceptor_checks");
  FIND(unpoison, RTLD_DEFAULT, "__msan_unpoison");
  FIND(unpoison_param, RTLD_DEFAULT, "__msan_unpoison_param");
  FIND_ANYWHERE(poison, "__asan_poison_memory_region");
  FIND_ANYWHERE(allocated_bytes, "__sanitizer_get_current_allocated_bytes");
  FIND_ANYWHERE(leak_check, "__lsan_do_recoverable_leak_check");
  // gcc links ASan and UBSan as two libraries, each with a report file of its own.
  void *gcc_ubsan = dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (gcc_ubsan) FIND(set_gcc_ubsan_report_fd, gcc_ubsan, "__sanitizer_set_report_fd");
  FIND_ANYWHERE(ubsan_handler, "__ubsan_handle_nonnull_arg");
  dlerror();
  if (runtime.ubsan_handler) start_ubsan();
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
  sc_narrow_leak_scan(true);
  bool leaked = runtime.leak_check();
  sc_narrow_leak_scan(false);
  return leaked;
}
