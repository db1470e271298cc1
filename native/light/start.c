// Start-up: reads the settings, and brings up one back end and the heap.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "light/heap.h"

extern void *__libc_stack_end;

SC_EXPORT const int __sidecar_light_v1 = 1;  // by which the daemon knows a light build

struct sc_light sc_light = {.report_fd = STDERR_FILENO};

// Returns what follows `prefix` in `text`, or NULL.
static const char *after(const char *text, const char *prefix) {
  while (*prefix && *text == *prefix) text++, prefix++;
  return *prefix ? NULL : text;
}

const char *sc_variable(const char *name) {
  const long *argc = __libc_stack_end;
  for (char **entry = environ ? environ : (char **)(argc + *argc + 2); *entry; entry++) {
    const char *rest = after(*entry, name);
    if (rest && *rest == '=') return rest + 1;
  }
  return NULL;
}

// The index of the variable's value among four; `usual` if it is not set.
static unsigned choice(const char *name, const char *const values[4], unsigned usual,
                       const char *complaint) {
  const char *given = sc_variable(name);
  if (!given || !*given) return usual;
  for (unsigned i = 0; i < 4; i++) {
    const char *rest = after(given, values[i]);
    if (rest && !*rest) return i;
  }
  sc_refuse(complaint);
}

void *sc_reserve(size_t size) {
  void *start =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    sc_refuse("A light build cannot reserve its address space. Lift `ulimit -v` or afl-fuzz's -m.");
  }
  madvise(start, size, MADV_NOHUGEPAGE);  // or each child would copy 2 MiB for one byte
  madvise(start, size, MADV_DONTDUMP);
  return start;
}

void sc_start(void) {
  static bool started;
  if (started) return;
  started = true;
  static const char *const modes[] = {"shadow", "tree", "tokens", "tokens-lite"};
  static const char *const heaps[] = {"1", "4", "8", "16"};
  static const size_t gigabytes[] = {1, 4, 8, 16};
  sc_find_real_functions();
  sc_light.mode = choice("SIDECAR_LIGHT_MODE", modes, SC_SHADOW,
                         "Set SIDECAR_LIGHT_MODE to shadow, tree, tokens or tokens-lite.");
  unsigned heap =
      choice("SIDECAR_LIGHT_HEAP", heaps, 3, "Set SIDECAR_LIGHT_HEAP to 1, 4, 8 or 16 (GB).");
  sc_light.backend = sc_uses_tokens() ? sc_tokens : sc_light.mode == SC_TREE ? sc_tree : sc_shadow;
  sc_light.backend.start();
  sc_heap_start(gigabytes[heap] << 30);
}

// Before any library's constructor.
__attribute__((section(".preinit_array"), used)) static void (*start_first)(void) = sc_start;

SC_EXPORT void __asan_init(void) { sc_start(); }
SC_EXPORT void __asan_version_mismatch_check_v8(void) {}
