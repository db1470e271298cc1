// The light runtime: stands in for ASan's behind clang's outline instrumentation, in which every
// check and every change to a stack frame's redzones is a call. It is linked into the program.
//
// What is poisoned is kept by one of three back ends, chosen at start-up. The rest of the runtime
// says what to poison (heap.c, stack.c, globals.c) and asks before each access (checks.c,
// libc_*.c).
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <sys/single_threaded.h>

#include "common/base.h"

#define SC_PAGE 4096u

enum sc_mode { SC_SHADOW, SC_TREE, SC_TOKENS, SC_TOKENS_LITE };

// Why a byte is poisoned. A token has three bits for it.
enum sc_why {
  SC_HEAP,
  SC_FREED,
  SC_STACK,
  SC_STACK_START,
  SC_SCOPE,
  SC_ALLOCA,
  SC_GLOBAL,
  SC_BY_HAND,
};

struct sc_hit {
  uintptr_t address;  // 0: nothing is poisoned
  enum sc_why why;
};

// Every `end`, and the `start` of `clear`, is a multiple of 8. Where the `start` of `poison` is
// not, an object ends there, and the word after that one is a redzone too.
struct sc_backend {
  void (*start)(void);
  void (*poison)(uintptr_t start, uintptr_t end, enum sc_why why);
  void (*clear)(uintptr_t start, uintptr_t end);
  struct sc_hit (*first_bad)(uintptr_t start, size_t size);  // `size` is not 0
};

extern const struct sc_backend sc_shadow, sc_tree, sc_tokens;

struct sc_light {
  enum sc_mode mode;
  const int8_t *shadow;
  uint64_t nonce;
  struct sc_backend backend;
  int report_fd;    // the daemon's, or else standard error
  bool supervised;  // by the daemon
  bool is_dying, has_poisoned_by_hand;
};

extern struct sc_light sc_light __attribute__((visibility("hidden")));

static inline bool sc_uses_tokens(void) { return sc_light.mode >= SC_TOKENS; }

// start.c
void sc_start(void);                        // may be called again
void *sc_reserve(size_t size);              // address space; ends the program if there is none
const char *sc_variable(const char *name);  // works before libc has set up `environ`

// checks.c. `call` is the libc function that makes the access, or NULL.
struct sc_access {
  uintptr_t start;
  size_t size;
  bool writes;
  const char *call;
  uintptr_t caller;
};
void sc_check(struct sc_access access);
void sc_check_overlap(const void *a, size_t a_size, const void *b, size_t b_size, const char *kind,
                      uintptr_t caller);

// report.c
_Noreturn void sc_report_access(struct sc_access access, struct sc_hit hit);
_Noreturn void sc_report(const char *kind, uintptr_t address, uintptr_t caller);
_Noreturn void sc_refuse(const char *why);

// libc_calls.c
void sc_find_real_functions(void);

// stack.c. Before frames are left without their epilogues.
void sc_abandon_frames(void);

// tree.c. For a signal handler that jumps out of a search.
void sc_abandon_tree(void);

// A lock that a program with one thread does not pay for.
static inline void sc_lock(atomic_bool *lock) {
  if (__libc_single_threaded) return;
  while (atomic_exchange_explicit(lock, true, memory_order_acquire)) sched_yield();
}

static inline void sc_unlock(atomic_bool *lock) {
  atomic_store_explicit(lock, false, memory_order_release);
}
