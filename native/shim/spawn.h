// Makes the programs that a target starts, itself among them, write their reports to
// `setup.log_folder`. They run without the shim, and nobody reads their standard error.
#pragma once

void sc_redirect_spawned(void);  // once this process's runtimes have read their options
