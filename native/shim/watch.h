// Holds one child to its limits of time and memory, and leaves none of its processes behind.
#pragma once

#include <sys/types.h>

#include "shim/outcome.h"

struct sc_child {
  pid_t pid;         // 0 once it is gone
  int channel;       // a runner's, or -1
  uint64_t cpu_us;   // as far as it is counted
  bool was_stopped;  // by us, at a limit
};

// Waits until `child` and all that it started are gone, or until a runner hands the batch back.
// Adds its times to the batch's. `child_signals` is a signalfd for SIGCHLD.
struct sc_outcome sc_watch(struct sc_child *child, int child_signals);
void sc_spare_helpers(void);   // exempts the processes that start-up has left running
_Noreturn void sc_quit(void);  // ends the server, and every process below it
