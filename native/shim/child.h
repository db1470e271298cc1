// A child: runs inputs, records the reports that each one causes, and exits quickly.
#pragma once

#include <stdbool.h>

void sc_child_prepare(void);  // once, before the executable's constructors
void sc_child_start(void);    // at the start of each
bool sc_in_child(void);
void sc_call_initialize(void);  // LLVMFuzzerInitialize, if there is one
_Noreturn void sc_run_harness(void);
void sc_next_input(void);  // ends the current input, and exits if it is to be the last
