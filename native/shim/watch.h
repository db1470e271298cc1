// Holds one child to its limits of time and memory, and leaves none of its processes behind.
#pragma once

#include <sys/types.h>

#include "shim/protocol.h"

#define SC_NO_STATUS 256

struct sc_outcome {
  enum sc_ending ending;
  int signal;
  int status;           // of its exit, or SC_NO_STATUS
  uint32_t report_end;  // before any signal of ours
  uint32_t warmup_ms;   // what the first input took, or UINT32_MAX
  uint64_t cpu_us;
};

// Waits until `child` and all that it started are gone. `child_signals` is a signalfd for SIGCHLD.
struct sc_outcome sc_watch(pid_t child, int child_signals);
void sc_spare_helpers(void);   // exempts the processes that start-up has left running
_Noreturn void sc_quit(void);  // ends the server, and every process below it
