// The way in for a libFuzzer binary with link/libfuzzer_wrap.c. People keep such binaries across
// our releases, so this function never changes.
#include <pthread.h>

#include "tap/counters.h"
#include "tap/tap.h"

// Executions between two looks for libraries that the harness has loaded. One that it unloads is
// no concern: libFuzzer itself reads its counters for good.
#define REFRESH_EVERY 256

static struct sc_tap *tap;

static void disown_in_child(void) { sc_tap_disown(tap); }

// Called after each run that returned. libFuzzer saves the others, and they reach the daemon so.
SC_EXPORT void sidecar_libfuzzer_execution_v1(const uint8_t *input, size_t size) {
  static struct sc_counters counters;
  static uint64_t executions;
  if (SC_UNLIKELY(!executions)) {
    tap = sc_tap_open("/proc/self/exe", "libfuzzer", SC_WAY_LIBFUZZER);
    if (tap) pthread_atfork(NULL, NULL, disown_in_child);
  }
  if (executions++ % REFRESH_EVERY == 0 && tap) sc_counters_refresh(&counters);
  if (!counters.count) return;
  sc_tap_take(tap, counters.regions, counters.count);
  sc_tap_offer(tap, input, size, SC_OK);
}
