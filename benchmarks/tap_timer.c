// Stands between a fuzzer and the tap in TIMED_TAP, as afl-fuzz's custom mutator or as libFuzzer's
// SIDECAR_TAP, and adds up the time spent in the tap.
// It writes "nanoseconds in the tap, nanoseconds in all, calls" to the file TAP_TIMER_OUT.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static size_t (*post_process)(void *, uint8_t *, size_t, uint8_t **);
static void (*post_run)(void *), (*deinit)(void *);
static int64_t inside, began, runs;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

void *afl_custom_init(void *afl, unsigned seed) {
  void *tap = dlopen(getenv("TIMED_TAP"), RTLD_NOW);
  post_process = dlsym(tap, "afl_custom_post_process");
  post_run = dlsym(tap, "afl_custom_post_run");
  deinit = dlsym(tap, "afl_custom_deinit");
  began = now();
  return ((void *(*)(void *, unsigned))dlsym(tap, "afl_custom_init"))(afl, seed);
}

size_t afl_custom_post_process(void *data, uint8_t *input, size_t size, uint8_t **out) {
  runs++;
  inside -= now();
  size = post_process(data, input, size, out);
  inside += now();
  return size;
}

void afl_custom_post_run(void *data) {
  inside -= now();
  post_run(data);
  inside += now();
}

static void write_times(void) {
  FILE *file = fopen(getenv("TAP_TIMER_OUT"), "w");
  fprintf(file, "%ld %ld %ld\n", inside, now() - began, runs);
  fclose(file);
}

void afl_custom_deinit(void *data) {
  write_times();
  deinit(data);
}

// libFuzzer may end in a crash, so the times are written as it goes.
void sidecar_libfuzzer_execution_v1(const uint8_t *input, size_t size) {
  static void (*execution)(const uint8_t *, size_t);
  if (!execution) {
    execution = dlsym(dlopen(getenv("TIMED_TAP"), RTLD_NOW), __func__);
    began = now();
  }
  inside -= now();
  execution(input, size);
  inside += now();
  if (++runs > 1000 && !(runs & (runs - 1))) write_times();
}
