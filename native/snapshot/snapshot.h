// Runs a program again and again in one process, from the same state. docs/snapshots.md says how.
//
// A host, which is a forkserver, forks a runner and calls sc_snapshot_take in it. A run ends when
// the program exits, crashes, or is about to do something that cannot be undone. The engine then
// puts everything back, calls the host, and starts the next run.
#pragma once

#include <signal.h>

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
  void (*fail)(enum sc_reason reason);     // there is no snapshot; must end the process
  bool (*repeats)(struct sc_run_end end);  // in a fork, though it was not refused; may be NULL
  int reports;   // a descriptor that a run may write to as it likes, or -1
  bool rewinds;  // the host puts back the offsets of the files that the start-up opened

  // Take the snapshot further on, at the end of the program's prefix (prefix.h). The host must
  // then repeat for each run what that has written to the shared segment at `coverage`, if any.
  bool skips_prefix;
  const void *coverage;
};

void sc_snapshot_take(const struct sc_host *host);  // each run starts as this returns, or later
bool sc_snapshot_is_taken(void);

// From another process: has the run refused for SC_FOR_TIME. It may take several tries.
static inline void sc_snapshot_interrupt(pid_t runner) {
  sigqueue(runner, SIGSYS, (union sigval){0});
}

// Between these, the host's own system calls go straight to the kernel. They must leave nothing
// behind, and have it write only to the stack. They nest, and need no snapshot.
void sc_snapshot_pause(void);
void sc_snapshot_resume(void);
