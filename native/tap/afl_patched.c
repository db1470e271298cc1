// The way in for an afl-fuzz with afl_patch/hook.c. People keep such binaries across our releases,
// so these two functions never change.
#include "tap/afl_host.h"

// Called before main, and so before any custom mutator is.
SC_EXPORT void sidecar_afl_patched_v1(void) { sc_afl_patched = true; }

// `status` is 0 for a clean run, 1 for a crash and 2 for a timeout. Where afl-fuzz wrote the input
// in pieces, as when it trims, `input` is NULL and the bytes are in the file `path`.
SC_EXPORT void sidecar_afl_execution_v1(const uint8_t *map, size_t map_size, int status,
                                        const void *input, size_t size, const char *path) {
  static struct sc_bytes delivered;
  struct sc_tap *tap = sc_afl_tap(SC_WAY_PATCH);
  if (!tap) return;
  if (!input) {
    if (!path || !sc_bytes_read(&delivered, path)) return;
    input = delivered.data;
    size = delivered.size;
  }
  sc_tap_take(tap, &(struct sc_region){map, map_size}, 1);
  sc_tap_offer(tap, input, size, (enum sc_status)status);
}
