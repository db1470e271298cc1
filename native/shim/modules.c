#include "shim/modules.h"

#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/reports.h"
#include "shim/runtime.h"
#include "shim/state.h"

#define MAX_LOADED 256
#define MAX_CLOSED 64  // the latest

struct library {
  uintptr_t start, end, bias;
  char path[488];
};

static struct library loaded[MAX_LOADED], closed[MAX_CLOSED];
static size_t loaded_count, closed_count;

static int note_loaded(struct dl_phdr_info *module, size_t size, void *unused) {
  (void)size, (void)unused;
  if (!*module->dlpi_name || loaded_count == MAX_LOADED) return 0;
  struct library *library = &loaded[loaded_count++];
  uintptr_t page_size = (uintptr_t)getpagesize(), low = UINTPTR_MAX, high = 0;
  for (size_t i = 0; i < module->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD) continue;
    low = sc_min(low, segment->p_vaddr & ~(page_size - 1));
    high = sc_max(high, sc_round_up(segment->p_vaddr + segment->p_memsz, page_size));
  }
  library->bias = module->dlpi_addr;
  library->start = library->bias + low;
  library->end = library->bias + high;
  snprintf(library->path, sizeof library->path, "%s", module->dlpi_name);
  return 0;
}

static void list_loaded(void) {
  loaded_count = 0;
  NEXT(dl_iterate_phdr)(note_loaded, NULL);
}

// Only the place of a library that is gone can be taken. Keeping it makes each address unique.
static void note_if_closed(const struct library *library) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  size_t size = library->end - library->start;
  if (syscall(SYS_mmap, library->start, size, PROT_NONE, flags, -1, 0) < 0) return;
  struct library *slot = &closed[closed_count++ % MAX_CLOSED];
  if (slot->start) syscall(SYS_munmap, slot->start, slot->end - slot->start);
  *slot = *library;
}

SC_EXPORT int dlclose(void *handle) {
  static bool busy;  // in a destructor, or in another thread
  if (!sc_shim.shared || __atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE)) {
    return NEXT(dlclose)(handle);
  }
  sc_runtime_pause_checks();
  list_loaded();
  sc_runtime_resume_checks();
  int result = NEXT(dlclose)(handle);
  for (size_t i = 0; i < loaded_count; i++) note_if_closed(&loaded[i]);
  __atomic_store_n(&busy, false, __ATOMIC_RELEASE);
  return result;
}

static void report(const struct library *libraries, size_t count) {
  for (const struct library *each = libraries; each < libraries + count; each++) {
    sc_print("sidecar: library %lx %lx %lx %s\n", each->start, each->end, each->bias, each->path);
  }
}

void sc_print_libraries(bool all) {
  sc_runtime_pause_checks();
  report(closed, sc_min(closed_count, MAX_CLOSED));
  if (all) {
    list_loaded();
    report(loaded, loaded_count);
  }
  sc_runtime_resume_checks();
}
