// maps TAP_LIBRARY BYTES: prints the nanoseconds that the tap takes for one execution with a map of
// that size, and those of one read of the map with the widest loads that the compiler will use.
// The map is cleared and hit at 2,000 places before each, so it is cached as it is in a fuzzer.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tap/tap.h"

#define FIND(name) __typeof__(name) *name##_ = (__typeof__(name) *)dlsym(library, #name)

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void execute(uint8_t *map, size_t size) {
  memset(map, 0, size);
  for (size_t edge = 1; edge <= 2000; edge++) map[edge * 2654435761u % size]++;
}

__attribute__((noinline)) static uint64_t read_once(const uint64_t *words, size_t count) {
  uint64_t any = 0;
  for (size_t i = 0; i < count; i++) any |= words[i];
  return any;
}

int main(int argc, char **argv) {
  void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return 2;
  FIND(sc_tap_open);
  FIND(sc_tap_take);
  FIND(sc_tap_offer);
  size_t size = strtoul(argv[2], NULL, 10), rounds = (2u << 30) / size;
  uint8_t *map = aligned_alloc(4096, size);
  struct sc_tap *tap = sc_tap_open_(argv[0], "maps", SC_WAY_PATCH);
  volatile uint64_t sink;
  double tapping = 0, reading = 0;
  for (size_t round = 0; round < rounds; round++) {
    execute(map, size);
    double began = now();
    sc_tap_take_(tap, &(struct sc_region){map, size}, 1);
    sc_tap_offer_(tap, &round, sizeof round, SC_OK);
    tapping += now() - began;

    execute(map, size);
    began = now();
    sink = read_once((const uint64_t *)map, size / 8);
    reading += now() - began;
  }
  printf("%f %f\n", tapping / (double)rounds, reading / (double)rounds);
  return !sink;
}
