// The source of inputs: steps the order's task, and keeps new and suspect inputs.
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "search/mutate.h"
#include "search/tasks.h"
#include "shim/source.h"

#define MAX_FAILURES 8  // in one turn; each costs a child, and perhaps a timeout
#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

static struct sc_tracer *tracer;

static void attach(int area_fd) {
  tracer = dlsym(RTLD_DEFAULT, NAME_OF(SC_TRACER));
  void *memory = mmap(NULL, sizeof *area, PROT_READ | PROT_WRITE, MAP_SHARED, area_fd, 0);
  close(area_fd);
  if (!tracer || memory == MAP_FAILED) _exit(126);
  area = memory;
  tracer->load_address = _r_debug.r_map->l_addr;
  tracer->trace = &area->trace;
}

static bool append(const void *data, size_t size) {
  size_t used = area->answer.found_bytes;
  if (used + size > SC_FOUND_BYTES) return false;
  memcpy(area->found + used, data, size);
  area->answer.found_bytes = (uint32_t)(used + size);
  return true;
}

static bool describe(void) {
  append(&tracer->load_address, sizeof(uintptr_t));
  for (uint32_t i = 0; i < 2 * tracer->modules; i++) {
    struct sc_words table = i % 2 ? tracer->flow[i / 2] : tracer->blocks[i / 2];
    size_t length = (size_t)(table.end - table.start);
    append(&length, sizeof length);
    append(table.start, length * sizeof *table.start);
  }
  return false;
}

static bool run_seed(void) {
  sc_from_seed();
  return !area->answer.runs;
}

static void keep(uint32_t why) {
  struct sc_found found = {(uint32_t)sc_min(work.size, SC_SEED_BYTES), why};
  if (area->answer.found_bytes + sizeof found + 2 * SC_SEED_BYTES > SC_FOUND_BYTES) {
    area->answer.finished = true;
  }
  if (!why || area->order.task < SC_TASK_INFER) return;  // the input is the seed
  if (append(&found, sizeof found)) append(area->input, found.size);
}

static bool end_run(void) {
  bool was_under_way = area->answer.under_way;
  area->answer.runs += was_under_way;
  area->answer.under_way = false;
  return was_under_way;
}

static void failed(bool crashed) {
  if (!end_run()) return;
  keep(crashed ? SC_FOUND_SUSPECT | SC_FOUND_CRASH : 0);
  // Its blocks are still wanted, from an input that can be a seed.
  for (uint32_t i = 0; i < sc_min(area->trace.fresh_count, SC_FRESH); i++) {
    area->trace.blocks[area->trace.fresh[i] % SC_MAX_BLOCKS].flags &= (uint8_t)~SC_SEEN;
  }
  area->answer.failures += crashed ? 1 : MAX_FAILURES / 2;
  if (area->answer.failures >= MAX_FAILURES && area->order.task > SC_TASK_INFER) {
    area->answer.finished = true;
  }
  area->trace.probes[SC_FOCUS].passes = area->trace.logged = 0;  // so that no task builds on it
}

static bool advance(void) {
  static bool (*const tasks[])(void) = {
      [SC_TASK_DESCRIBE] = describe, [SC_TASK_RUN] = run_seed,   [SC_TASK_TAINT] = sc_taint,
      [SC_TASK_INFER] = sc_infer,    [SC_TASK_SOLVE] = sc_solve, [SC_TASK_PUSH] = sc_push,
  };
  struct sc_answer *answer = &area->answer;
  struct sc_trace *trace = &area->trace;
  if (end_run()) {
    bool suspect = trace->struck || (work.is_suspect && sc_passed_focus());
    keep((trace->is_new ? SC_FOUND_NEW : 0) | (suspect ? SC_FOUND_SUSPECT : 0));
  }
  if (answer->finished || answer->ready) return !answer->finished;
  work.is_suspect = false;
  uint32_t goal = area->order.goal % SC_MAX_BLOCKS;
  bool reached = goal && trace->blocks[goal].flags & SC_SEEN;
  answer->ready = !reached && tasks[sc_min(area->order.task, SC_TASK_PUSH)]();
  answer->finished = !answer->ready;
  if (answer->finished) return false;
  for (uint32_t i = 0; i < sc_min(area->order.held_count, SC_POSITIONS); i++) {
    uint32_t offset = area->order.held[i] % SC_SEED_BYTES;
    area->input[offset] = area->seed[offset];
  }
  trace->is_new = trace->struck = trace->logged = trace->fresh_count = 0;
  memset(trace->probes, 0, sc_min(area->order.probes, SC_PROBES) * sizeof *trace->probes);
  return true;
}

static const uint8_t *input(uint32_t index, size_t *size) {
  (void)index;
  area->answer.under_way |= area->answer.ready;
  area->answer.ready = false;
  *size = sc_min(work.size, SC_SEED_BYTES);
  return area->input;
}

static void copied(const uint8_t *data, size_t size) {
  if (tracer->label) tracer->label(data, size, 0);
}

static void written(int fd) {
  struct stat about;
  if (!tracer->label || fstat(fd, &about)) return;
  tracer->input_device = about.st_dev;
  tracer->input_inode = about.st_ino;
}

SC_EXPORT const struct sc_source sidecar_source = {attach, advance, input, copied, written, failed};
