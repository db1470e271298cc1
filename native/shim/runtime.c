#include "shim/runtime.h"

#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/state.h"

#define MAX_SEGMENTS 40

struct sc_runtime sc_runtime;

void *sc_in_executable(uint64_t address) { return (void *)(_r_debug.r_map->l_addr + address); }

static void *find(uint64_t address, const char *name) {
  return address ? sc_in_executable(address) : dlsym(RTLD_DEFAULT, name);
}

void sc_runtime_find(void) {
  const struct sc_setup *setup = &sc_shim.setup;
  sc_runtime = (struct sc_runtime){
      .set_report_fd = find(setup->set_report_fd, "__sanitizer_set_report_fd"),
      .disable_checks = find(setup->disable_checks, "__msan_scoped_disable_interceptor_checks"),
      .enable_checks = find(setup->enable_checks, "__msan_scoped_enable_interceptor_checks"),
      .unpoison = find(setup->unpoison, "__msan_unpoison"),
      .unpoison_param = find(setup->unpoison_param, "__msan_unpoison_param"),
      .poison = find(setup->poison, "__asan_poison_memory_region"),
      .allocated = find(setup->allocated_bytes, "__sanitizer_get_current_allocated_bytes"),
      .leak_check = find(setup->leak_check, "__lsan_do_recoverable_leak_check"),
      .heap_size = find(0, "__sanitizer_get_heap_size"),
      .fake_stack = find(0, "__asan_get_current_fake_stack"),
      .find_module = find(0, "__sanitizer_get_module_and_offset_for_pc"),
  };
  // gcc links ASan and UBSan as two libraries, each with a report file of its own.
  void *gcc_ubsan = dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (gcc_ubsan) sc_runtime.set_ubsan_report_fd = dlsym(gcc_ubsan, "__sanitizer_set_report_fd");
  void (*ubsan_handler)(void *) = find(setup->ubsan_handler, "__ubsan_handle_nonnull_arg");
  dlerror();
  if (!ubsan_handler) return;

  // gcc's UBSan starts at its first report, and then closes the descriptor that it was given and
  // goes back to standard error. So its first report is one of ours, which nobody sees.
  static struct {
    struct {
      const char *file;
      uint32_t line, column;
    } place, attribute_place;
    int argument;
  } null_argument = {.place = {"sidecar", 1, 1}};
  int saved = dup(STDERR_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  ubsan_handler(&null_argument);
  dup2(saved, STDERR_FILENO);
  syscall(SYS_close, saved);
}

void sc_runtime_pause_checks(void) {
  if (sc_runtime.disable_checks) sc_runtime.disable_checks();
}

void sc_runtime_resume_checks(void) {
  if (sc_runtime.enable_checks) sc_runtime.enable_checks();
}

void sc_runtime_redirect_reports(void) {
  void *fd = (void *)(intptr_t)sc_shim.reports;
  if (sc_runtime.set_report_fd) sc_runtime.set_report_fd(fd);
  if (sc_runtime.set_ubsan_report_fd) sc_runtime.set_ubsan_report_fd(fd);
}

typedef int visitor(struct dl_phdr_info *, size_t, void *);
struct visit {
  visitor *function;
  void *data;
};
static bool checking_leaks;

// Cuts the runtime's own tables out of the segments that a leak check scans. They hold no pointers,
// and their 8 MB of untouched pages would be most of what the check costs.
static int hide_tables(struct dl_phdr_info *module, size_t size, void *data) {
  const struct visit *visit = data;
  size_t count = module->dlpi_phnum;
  if (*module->dlpi_name || count + SC_TABLES > MAX_SEGMENTS) {
    return visit->function(module, size, visit->data);
  }
  ElfW(Phdr) segments[MAX_SEGMENTS];
  for (size_t i = 0; i < count; i++) segments[i] = module->dlpi_phdr[i];
  for (size_t table = 0; table < SC_TABLES; table++) {
    uint64_t start = sc_shim.setup.table_starts[table], end = sc_shim.setup.table_ends[table];
    for (size_t i = 0; start < end && i < count; i++) {
      uint64_t segment_end = segments[i].p_vaddr + segments[i].p_memsz;
      if (segments[i].p_type != PT_LOAD || start <= segments[i].p_vaddr || end > segment_end)
        continue;
      segments[count] = segments[i];
      segments[count].p_vaddr = end;
      segments[count++].p_memsz = segment_end - end;
      segments[i].p_memsz = start - segments[i].p_vaddr;
      break;
    }
  }
  struct dl_phdr_info changed = *module;
  changed.dlpi_phdr = segments;
  changed.dlpi_phnum = (ElfW(Half))count;
  return visit->function(&changed, size, visit->data);
}

SC_EXPORT int dl_iterate_phdr(visitor *function, void *data) {
  if (!checking_leaks) return NEXT(dl_iterate_phdr)(function, data);
  return NEXT(dl_iterate_phdr)(hide_tables, &(struct visit){function, data});
}

// Zeroes the target's dead frames, whose pointers the leak check would count as live.
__attribute__((noinline)) static void scrub_stack(void) {
  volatile uintptr_t words[2048];
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) words[i] = 0;
}

bool sc_runtime_report_leaks(void) {
  if (!sc_runtime.leak_check) return false;
  scrub_stack();
  checking_leaks = true;
  bool leaked = sc_runtime.leak_check();
  checking_leaks = false;
  return leaked;
}
