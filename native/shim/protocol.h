// The shim: a forkserver preloaded into an unmodified sanitizer build.
// sidecar/bindings/shim.py mirrors these structures.
//
// The daemon starts the build with SIDECAR_SHIM="CONTROL SHARED REPORTS", three descriptors:
//
//   CONTROL   a socket that carries single bytes
//   SHARED    memory that holds struct sc_shared, then SC_INPUT_BYTES of inputs
//   REPORTS   a file of fixed size that the sanitizers write to. It is ours alone, so nothing
//             that a target prints can pass for a report.
//
//   daemon                                  server
//   fills in `setup`, starts the build
//                                           runs the build's start-up, sets `threads`
//                                      <-   one byte: ready
//   fills in `request`, `ends`, inputs
//   one byte: go                       ->
//                                           forks children until the inputs or the slice run out,
//                                           fills in `done` and `events`
//                                      <-   one byte: finished
//   closes CONTROL                     ->   kills all below it and exits, also in mid-batch
//
// An input below `done` without an event ran clean. A child shares the memory and may scribble on
// it, so its readers bound every number that they take from it.
#pragma once

#include "common/base.h"

#define SC_BATCH_INPUTS 4096
#define SC_INPUT_BYTES (64u << 20)
#define SC_TABLES 2
#define SC_REPORT_BYTES (8u << 20)

#define SC_EXIT_UNDELIVERED 125  // the server could not write an input file

enum sc_style {
  SC_STYLE_MAIN,     // a child for each input runs main
  SC_STYLE_HARNESS,  // a child calls LLVMFuzzerTestOneInput for many inputs
  SC_STYLE_LOOP,     // a child runs main, whose __AFL_LOOP takes many inputs
};

enum sc_ending { SC_RETURNED, SC_SIGNALLED, SC_TIMED_OUT, SC_OUT_OF_MEMORY };

struct sc_setup {
  uint64_t harness, initialize;  // addresses in the executable's file, or 0
  // Likewise, of the runtime's functions: gcc exports none of them from a static runtime.
  uint64_t set_report_fd, poison, allocated_bytes, leak_check, ubsan_handler;
  uint64_t afl_connected;                                   // and of afl-cc's flag
  uint64_t table_starts[SC_TABLES], table_ends[SC_TABLES];  // and of the runtime's stack depots
  uint32_t style;
  uint32_t deferred;       // fork at __AFL_INIT, not before main
  uint32_t late_start;     // call `initialize` in each child, as it starts threads
  uint32_t background;     // take only CPU time that nobody else wants
  uint32_t keep_stderr;    // else it goes to /dev/null once the server is ready
  uint32_t nice;           // the server's, for setpriority; 0 leaves it alone
  uint32_t source_fd;      // a descriptor for the source library, or 0
  char input_path[1024];   // empty: standard input, which is a file
  char source_path[1024];  // a library that makes the inputs (source.h); empty: the batch
};

struct sc_request {
  uint32_t count;
  uint32_t leaks;       // check for leaks
  uint32_t thorough;    // run static destructors, and take a stack at a timeout
  uint32_t timeout_ms;  // for each input: CPU time, plus time asleep
  uint32_t warmup_ms;   // added for a child's first input
  uint32_t memory_mb;   // resident
  uint32_t slice_ms;    // start no further input after this long
};

struct sc_event {
  uint32_t input;
  uint32_t first_input;  // of the same child
  uint32_t ending, signal;
  // In REPORTS: what the input caused lies before `report_end`; a timeout's stack follows it.
  uint32_t report_start, report_end, stack_end;
};

struct sc_shared {
  struct sc_setup setup;
  struct sc_request request;
  uint32_t threads;
  uint32_t done, event_count;
  uint32_t warmup_ms;  // the least that a child's first input took in this batch
  uint64_t cpu_us;     // of the batch, in the server and its children

  // Between a child and the server.
  volatile uint32_t current;       // the input under way
  volatile uint32_t retired;       // the child left of its own accord, before `current`
  volatile uint32_t report_start;  // of `current`

  uint32_t ends[SC_BATCH_INPUTS];  // of each input among the bytes
  struct sc_event events[SC_BATCH_INPUTS];
};
