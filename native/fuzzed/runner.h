// The runner's side: answers afl-fuzz and starts the next run, or hands the request to the server.
#pragma once

#include <stdbool.h>

void sc_runner_prepare(int to_server);  // in the new process, while afl-fuzz's pipes are open
void sc_runner_start(void);             // returns to run the program; does nothing elsewhere
