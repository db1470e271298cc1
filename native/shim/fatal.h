// Reports the fatal signals that no runtime handles, as in plain and trapping UBSan builds. The
// report has the form of the runtimes' own, so that one parser reads both.
#pragma once

void sc_catch_fatal_signals(void);

// Gives a stack to calls through null or wild pointers. They fault where no unwinder can start, so
// the handler of SIGSEGV is shown the call instead. Call it once, after that handler is in place.
void sc_unwind_bad_calls(void);
