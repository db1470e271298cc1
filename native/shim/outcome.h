// The start and the end of a child, as the batch records them.
#pragma once

#include "shim/protocol.h"

#define SC_NO_STATUS 256

struct sc_outcome {
  enum sc_ending ending;
  int signal;
  int status;           // of its exit, or SC_NO_STATUS
  uint32_t report_end;  // before any signal of ours
};

void sc_expect_child(uint32_t first_input);  // and delivers that input, unless to a harness
uint32_t sc_current_input(void);
uint32_t sc_record_outcome(struct sc_outcome outcome);  // returns the first input still to run
