// The state that all of the shim's files share, and the connection to the daemon that fills it in.
//
// The shim is not instrumented, but the sanitizers intercept its calls into libc, and MSan would
// take its stack buffers for uninitialised. So a child's I/O goes through syscall(), and the server
// turns MSan's checks off.
#pragma once

#include "common/next.h"
#include "shim/protocol.h"

// Registers in an mcontext_t.
#if defined(__x86_64__)
#define SC_PC gregs[REG_RIP]
#define SC_SP gregs[REG_RSP]
#else
#define SC_PC pc
#define SC_SP sp
#endif

extern struct sc_shim {
  struct sc_shared *shared;  // NULL in a process that the daemon did not start
  // Private copies, safe from the children.
  struct sc_setup setup;
  struct sc_request request;
  int control, memory, reports, standard_input, source_fd;
  uint64_t slice_end_ms;
  bool is_fresh_child;   // executed by a server, and no server itself
  uint32_t first_input;  // of the current child
  int argc;
  char **argv;
} sc_shim;

bool sc_connect(char **arguments);  // returns false if the daemon did not start this process
int sc_move_high(long fd);  // as programs count on the low numbers; standard input is copied
_Noreturn void sc_start_afresh(void);  // in a child: executes the build again, as that child
_Noreturn void sc_exit(int status);    // runs no exit handlers
