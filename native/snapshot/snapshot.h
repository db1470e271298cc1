// Runs a program again and again in one process, from the same state. docs/snapshots.md says how.
//
// A host, which is a forkserver, forks a runner and calls sc_snapshot_take in it. That returns at
// the start of every run. A run ends when the program exits, crashes, or is about to do something
// that cannot be undone. The engine then puts everything back, and calls the host.
#pragma once

#include "snapshot/tally.h"

struct sc_run_end {
  enum { SC_NO_RUN_YET, SC_RUN_EXITED, SC_RUN_SIGNALLED, SC_RUN_REFUSED } how;
  int number;             // the exit status, the signal, or the system call that was refused
  enum sc_reason reason;  // for a refusal. The input has not been run, and is left for a fork.
};

struct sc_host {
  // Returns when the next run is to start. What it writes to private memory is part of that run,
  // and is undone with it. It must leave descriptors as it found them.
  void (*between_runs)(struct sc_run_end last);
  int reports;   // a descriptor that a run may write to as it likes, or -1
  bool rewinds;  // the host puts back the offsets of the files that the start-up opened
};

// Returns SC_NO_REASON for each run. Any other result is final, and the process must then exit.
enum sc_reason sc_snapshot_take(struct sc_host host);

bool sc_snapshot_is_taken(void);

// Between these, the host's own system calls go straight to the kernel. They must leave nothing
// behind, and have it write only to the stack. They nest, and need no snapshot.
void sc_snapshot_pause(void);
void sc_snapshot_resume(void);
