// The server's processes: starts them, and waits for a run in the runner or in a fork.
#pragma once

#include <setjmp.h>

#include "fuzzed/state.h"

extern jmp_buf sc_where_children_start;

void sc_leave_server(void);  // in any child: closes the server's descriptor
void sc_end_runner(void);

enum sc_reason sc_start_runner(void);  // unless there is one; returns why there cannot be

// Gives the runner a request, and interrupts each run of its that takes longer than `limit_ms`
// says. Returns when it hands one back or is gone, with the reason if that needs a fork.
enum sc_reason sc_run_in_runner(unsigned (*limit_ms)(void));
int sc_run_in_fork(int limit_ms);  // returns its status, which is SIGKILL if the time ran out
