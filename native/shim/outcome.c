#include "shim/outcome.h"

#include "shim/batch.h"
#include "shim/offsets.h"
#include "shim/reports.h"
#include "shim/state.h"

void sc_expect_child(uint32_t first_input) {
  struct sc_shared *shared = sc_shim.shared;
  shared->current = shared->first_input = sc_shim.first_input = first_input;
  shared->retired = false;
  shared->stage = SC_NOT_CALLED;
  sc_rewind_files();
  if (sc_shim.setup.style != SC_STYLE_HARNESS) sc_deliver(first_input);
}

uint32_t sc_current_input(void) {
  uint32_t current = sc_shim.shared->current;
  return (uint32_t)sc_min(sc_max(current, sc_shim.first_input), sc_shim.request.count);
}

uint32_t sc_record_outcome(struct sc_outcome outcome) {
  struct sc_shared *shared = sc_shim.shared;
  uint32_t first = sc_shim.first_input, current = sc_current_input();
  uint32_t position = sc_report_position();
  shared->exit_status = (uint32_t)outcome.status;
  if (sc_source.failed && outcome.ending != SC_RETURNED) {
    sc_source.failed(outcome.ending == SC_SIGNALLED);
  }
  if (current == sc_shim.request.count || (shared->retired && current > first)) return current;

  if (shared->stage == SC_NOT_STARTED) sc_exit(SC_EXIT_UNSTARTED);
  if (outcome.ending == SC_RETURNED && sc_shim.setup.style == SC_STYLE_HARNESS &&
      shared->stage < SC_CALLED) {
    if (current > first) return current;  // it never ran, and a new child may have the memory
    if (shared->stage == SC_NOT_CALLED) sc_exit(SC_EXIT_UNSTARTED);
    outcome.ending = SC_OUT_OF_MEMORY;
  }
  if (outcome.ending == SC_RETURNED &&
      (shared->stage == SC_CALLED_EXIT || outcome.status == sc_shim.setup.crash_status)) {
    outcome.ending = SC_EXITED;
    outcome.signal = outcome.status;
  }
  if (outcome.ending != SC_RETURNED || position != shared->report_start) {
    sc_add_event((struct sc_event){.input = current,
                                   .first_input = first,
                                   .ending = outcome.ending,
                                   .signal = (uint32_t)outcome.signal,
                                   .report_start = shared->report_start,
                                   .report_end = outcome.report_end,
                                   .stack_end = position});
  }
  shared->report_start = position;
  return current + 1;
}
