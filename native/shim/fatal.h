// Stands in front of every handler of a fatal signal, so that each fault gets a report with a
// stack.
//
//   a runtime's handler    writes the report itself
//   none                   as in plain and trapping UBSan builds: we write one, in their form
//   the target's own       we write one first, and take it back if the handler returns: then the
//                          program has dealt with the fault, as a garbage collector does
#pragma once

void sc_note_runtime_handlers(void);  // before the executable's constructors
void sc_catch_fatal_signals(void);    // after its start-up
void sc_forget_fault(void);           // between inputs, as a handler may have left by longjmp
