// Snapshots for the fuzzed binary: a library that afl-fuzz preloads, and that takes over AFL++'s
// forkserver from its first fork on.
//
//   the server     is that forkserver. It forks for the inputs that a snapshot cannot run.
//   the runner     holds the snapshot. While all goes well, it alone talks to afl-fuzz.
//   the stand-in   sleeps. afl-fuzz is given its pid, and kills it at a timeout. So the input can
//                  move from the runner to a fork, and nobody is killed in the middle of an answer.
//
// For each input afl-fuzz sends a request, reads a pid, starts its timer and reads a status.
#pragma once

#include <sys/types.h>

#include "snapshot/snapshot.h"

#define SC_REQUESTS_FD 198
#define SC_ANSWERS_FD 199

enum sc_turn {
  SC_IDLE,      // the last request is answered
  SC_RUNNING,   // afl-fuzz has the pid, and waits for the status
  SC_TIMED_OUT  // the stand-in is dead, so the runner must neither start nor answer
};

struct sc_fuzzed {
  struct sc_snapshot_tally tally;
  uint64_t record_due_ms;
  struct sc_backoff backoff;

  _Atomic enum sc_turn turn;
  pid_t stand_in;
  bool is_trial;           // the runner is to run one input, and tell only the server
  bool has_new_request;    // the runner has read one, and leaves it to the server
  struct sc_run_end last;  // or else how the run ended that it hands back
};

extern struct sc_fuzzed *sc_fuzzed;  // in memory that the server and the runner share

bool sc_fuzzed_open(void);
void sc_fuzzed_record(bool at_once);  // writes the tally to its file, at most once a second
bool sc_is_named_target(void);        // this is the program at the end of afl-fuzz's command
enum sc_reason sc_reason_to_fork(struct sc_run_end end);  // if any

bool sc_send(int fd, int32_t word);
bool sc_receive(int fd, int32_t *word);
