// Linked into a libFuzzer binary with --wrap=LLVMFuzzerTestOneInput. It only loads the tap that
// SIDECAR_TAP names, so the binary needs no new link when fuzz-sidecar is upgraded, and runs as
// usual without it.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base.h"

int __real_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void (*tap)(const uint8_t *data, size_t size);

static void load_tap(void) {
  const char *path = getenv("SIDECAR_TAP");
  if (!path || !*path) return;
  void *library = dlopen(path, RTLD_NOW);
  if (library) *(void **)&tap = dlsym(library, "sidecar_libfuzzer_execution_v1");
  if (!tap) fprintf(stderr, "sidecar: fuzzing goes on untapped: %s\n", dlerror());
}

// libFuzzer clears the counters before this call and reads them after it.
int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static bool loaded;
  if (SC_UNLIKELY(!loaded)) {
    loaded = true;
    load_tap();
  }
  int result = __real_LLVMFuzzerTestOneInput(data, size);
  if (tap) tap(data, size);
  return result;
}
