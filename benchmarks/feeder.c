// feeder TAP_LIBRARY RINGS: many fuzzers in one process, each with the real tap. For each number on
// standard input it makes that many executions, all with new patterns, and answers with a line.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tap/tap.h"

#define FIND(name) __typeof__(name) *name##_ = (__typeof__(name) *)dlsym(library, #name)

int main(int argc, char **argv) {
  void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return 2;
  FIND(sc_tap_open);
  FIND(sc_tap_take);
  FIND(sc_tap_offer);
  size_t rings = strtoul(argv[2], NULL, 10);
  struct sc_tap *taps[rings];
  for (size_t i = 0; i < rings; i++) {
    char name[32];
    snprintf(name, sizeof name, "fuzzer%zu", i);
    taps[i] = sc_tap_open_(argv[0], name, SC_WAY_PATCH);
  }

  uint64_t serial = 0;
  for (unsigned long count; scanf("%lu", &count) == 1; puts("done"), fflush(stdout)) {
    for (; count--; serial++) {
      // Each byte of the serial number chooses one edge from a range of its own.
      uint8_t map[2048] = {0};
      for (int byte = 0; byte < 5; byte++) map[1 + byte * 256 + (serial >> 8 * byte & 255)] = 1;
      uint64_t input[12] = {0, serial};
      sc_tap_take_(taps[serial % rings], &(struct sc_region){map, sizeof map}, 1);
      sc_tap_offer_(taps[serial % rings], input, sizeof input, SC_OK);
    }
  }
  return 0;
}
