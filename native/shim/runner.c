#include "shim/runner.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/batch.h"
#include "shim/outcome.h"
#include "shim/reports.h"
#include "shim/state.h"
#include "shim/warm.h"
#include "snapshot/snapshot.h"

static int to_server;

static void load_batch(void) {
  sc_shim.request = sc_shim.shared->request;
  sc_shim.slice_end_ms = sc_shim.shared->slice_end_ms;
  sc_shim.first_input = sc_shim.shared->first_input;
}

// Returns the input with which the server hands the batch over again.
static uint32_t hand_back(void) {
  char byte = 0;
  syscall(SYS_sendto, to_server, &byte, 1, MSG_NOSIGNAL, NULL, 0);
  if (syscall(SYS_read, to_server, &byte, 1) != 1) sc_exit(0);
  load_batch();
  return sc_shim.first_input;
}

static uint32_t input_after(struct sc_run_end last) {
  struct sc_shared *shared = sc_shim.shared;
  if (last.how == SC_NO_RUN_YET) return hand_back();
  load_batch();
  sc_collect_own_log();
  if (last.how == SC_RUN_REFUSED) {
    shared->refusal = last.reason;
    if (last.reason == SC_FOR_CALL) shared->tally.call = (uint64_t)last.number;
    return hand_back();
  }
  struct sc_outcome outcome = {SC_RETURNED, 0, last.number, sc_report_position()};
  if (last.how == SC_RUN_SIGNALLED) {
    outcome = (struct sc_outcome){SC_SIGNALLED, last.number, SC_NO_STATUS, outcome.report_end};
  }
  uint32_t next = shared->current = sc_record_outcome(outcome);
  return sc_may_start(next) ? next : hand_back();
}

static void between_runs(struct sc_run_end last) { sc_expect_child(input_after(last)); }

static void fail(enum sc_reason reason) {
  sc_shim.shared->refusal = reason;
  sc_exit(0);
}

void sc_become_runner(int channel, bool skips_prefix) {
  to_server = sc_move_high(channel);
  sc_warm_runtime();
  sc_snapshot_take(&(struct sc_host){between_runs, fail, .reports = sc_shim.reports,
                                     .rewinds = true, .skips_prefix = skips_prefix});
}
