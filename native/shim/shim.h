// What the shim's files share.
//
// The shim is not instrumented, but the sanitizers intercept its calls into libc, and MSan would
// take its stack buffers for uninitialised. So a child's I/O goes through syscall(), and the server
// turns MSan's checks off.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include "shim/protocol.h"
#include "shim/source.h"

// The function that one of the shim's hides.
#define NEXT(function)                                                     \
  __extension__({                                                          \
    static __typeof__(function) *next;                                     \
    if (!next) next = (__typeof__(function) *)dlsym(RTLD_NEXT, #function); \
    next;                                                                  \
  })

struct sc_shim {
  struct sc_shared *shared;  // NULL in a process that the daemon did not start
  const uint8_t *inputs;
  // Private copies, safe from the children.
  struct sc_setup setup;
  struct sc_request request;
  int control, reports, standard_input, source_fd;
  uint64_t slice_end_ms;
  uint32_t first_input;  // of the current child
  int argc;
  char **argv;
};

extern struct sc_shim sc_shim;

// server.c. Serves batches, and returns only in a child, with its first input delivered.
void sc_serve(void);

// watch.c. Waits until `child` and all that it started are gone, enforcing the request's limits.
struct sc_watched {
  enum sc_ending ending;
  int signal;
  uint32_t report_end;  // before any signal of ours
  uint32_t warmup_ms;   // what the first input took, or UINT32_MAX
  uint64_t cpu_us;
};
struct sc_watched sc_watch(pid_t child, int child_signals);
void sc_spare_helpers(void);         // the processes that start-up has left running are no child's
_Noreturn void sc_quit(int status);  // ends the server, and every process below it

// child.c
void sc_child_prepare(void);  // once, before the executable's constructors
void sc_child_start(void);
bool sc_in_child(void);
void sc_call_initialize(void);
_Noreturn void sc_run_harness(void);
void sc_next_input(void);  // ends the current input; leaves the process if it is to be the last

// batch.c
extern struct sc_source sc_source;
void sc_load_source(void);
void sc_deliver(uint32_t index);  // to the input file or standard input
uint32_t sc_report_position(void);
void sc_add_event(struct sc_event event);
bool sc_may_start(uint32_t index);
_Noreturn void sc_exit(int status);

// runtime.c. The sanitizer runtime's interface; each does nothing in a build without the feature.
void *sc_in_executable(uint64_t address);  // from an address in its file
void sc_runtime_find(void);
void sc_runtime_redirect_reports(void);
void sc_runtime_check_libc_calls(bool check);
void sc_runtime_define(const void *data, size_t size);
void sc_runtime_define_arguments(size_t count);
void sc_runtime_forbid(const void *data, size_t size);
size_t sc_runtime_allocated(void);
bool sc_runtime_report_leaks(void);

// leak_scan.c. For the time of a leak check.
void sc_narrow_leak_scan(bool narrow);

// fatal.c. Reports the fatal signals that no runtime handles, with a stack.
void sc_catch_fatal_signals(void);

// bad_call.c. Call it once, after the handler of SIGSEGV is in place.
void sc_unwind_bad_calls(void);
