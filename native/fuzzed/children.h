// The server's processes: starts them, and waits for a run in the runner or in a fork.
#pragma once

#include <setjmp.h>

#include "fuzzed/state.h"

extern jmp_buf sc_where_children_start;

#define SC_NO_LIMIT (-1)  // but afl-fuzz's own, by which the stand-in dies

void sc_renew_stand_in(void);  // if it is dead, or there is none
void sc_retire_stand_in(void);
void sc_leave_server(void);  // in any child: closes the server's descriptors
void sc_end_runner(void);

enum sc_reason sc_start_runner(void);  // unless there is one; returns why there cannot be

// Returns SC_NO_REASON once the runner hands back. It is gone after SC_FOR_DEATH, and after
// SC_FOR_WAIT, which means that the time ran out in a run.
enum sc_reason sc_run_in_runner(int limit_ms);
int sc_run_in_fork(int limit_ms);  // returns its status, which is SIGKILL if the time ran out
