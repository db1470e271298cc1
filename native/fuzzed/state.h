// Snapshots for the fuzzed binary: a library that afl-fuzz preloads, and that takes over AFL++'s
// forkserver from its first fork on.
//
//   the server     is that forkserver. It forks for the inputs that a snapshot cannot run.
//   the runner     holds the snapshot. While all goes well, it alone talks to afl-fuzz.
//
// For each input afl-fuzz sends a request, reads a pid, starts its timer and reads a status. The
// runner sends both words after the run. So a fork that has to take over gets the whole timeout,
// and the server hands it each run that takes long.
#pragma once

#include <sys/types.h>

#include "snapshot/snapshot.h"

#define SC_REQUESTS_FD 198
#define SC_ANSWERS_FD 199

#define SC_IDLE 0       // the last request is answered
#define SC_ABANDONED 1  // the runner is about to be killed, and must not answer

struct sc_fuzzed {
  struct sc_snapshot_tally tally;
  uint64_t record_due_ms;
  struct sc_backoff backoff;

  _Atomic uint64_t began_us;  // of the run, or one of the two above
  pid_t runner;
  bool is_trial;           // the runner is to run one input, and tell only the server
  struct sc_run_end last;  // how the run ended that it hands back
};

extern struct sc_fuzzed *sc_fuzzed;  // in memory that the server and the runner share

bool sc_fuzzed_open(void);
void sc_fuzzed_record(bool at_once);  // writes the tally to its file, at most once a second
enum sc_reason sc_reason_to_fork(struct sc_run_end end);  // if any

bool sc_answer_request(int fd, int status);
bool sc_receive(int fd);  // a word, whose value is of no use to us
