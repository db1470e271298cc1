// What the engine has in place of libc: system calls that are not trapped, and memory of its own.
//
// It runs in signal handlers, inside the sanitizers' runtimes, while the program's memory is
// write-protected. So it calls nothing in libc, and keeps its state outside the snapshot.
#pragma once

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "snapshot/tally.h"

#define SC_PAGE 4096ul
#define SC_LABEL(name) ".globl " #name "\n.hidden " #name "\n" #name ":\n"

// A system call of the program's. Its handler returns the result, or one of the two below.
struct sc_call {
  long number, arg[6];
  uintptr_t caller;
  ucontext_t *context;  // NULL if it has come by a shortcut
};

#define SC_NOT_MINE (-5000l)
#define SC_REFUSED(reason) (SC_NOT_MINE - (reason))

static inline bool sc_is_refused(long result) {
  return result < SC_NOT_MINE && result > SC_REFUSED(SC_REASONS);
}

static inline bool sc_failed(long result) { return result < 0 && result > -4096; }

long sc_syscall(long number, long a, long b, long c, long d, long e, long f);
#define SC_SYS_(number, a, b, c, d, e, f, ...) \
  sc_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SC_SYS(name, ...) SC_SYS_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline long sc_pass(const struct sc_call *call) {
  const long *arg = call->arg;
  return sc_syscall(call->number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

// Has the kernel send SIGSYS for every other system call, while `*selector` is set or there is
// none.
bool sc_trap_calls(volatile char *selector);
bool sc_is_trapped_call(const siginfo_t *info);
struct sc_call sc_trapped_call(const siginfo_t *info, ucontext_t *context);

#define SC_SIGNAL_BIT(signal) (1ul << ((signal) - 1))

typedef void sc_handler(int signal, siginfo_t *info, void *context);

// The kernel's own structure.
struct sc_action {
  sc_handler *function;
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

void sc_sigreturn(void);  // which is not trapped
struct sc_action sc_engine_action(sc_handler *function, unsigned long flags);  // blocks all signals

// Calls `function` on the stack that ends at `top`, and returns. `*place` notes where it returns.
void sc_detour(void **place, void *top, void (*function)(void));
// Calls `function` in the same way, and then returns once more from the sc_detour that noted
// `place`.
_Noreturn void sc_return_again(void **place, void *top, void (*function)(void));

void *sc_own_memory(size_t size);  // zeroed, between guard pages; exits if there is none

static inline uintptr_t sc_page_of(uintptr_t address) { return address & ~(SC_PAGE - 1); }

static inline void sc_copy(void *to, const void *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void sc_clear(void *to, size_t size) {
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
}

// Returns what follows `start` in `text`, or NULL if it begins otherwise.
static inline const char *sc_after(const char *text, const char *start) {
  while (*start && *text == *start) text++, start++;
  return *start ? NULL : text;
}

static inline bool sc_equals(const char *text, const char *other) {
  const char *rest = sc_after(text, other);
  return rest && !*rest;
}

// Of 0-9, a-f or A-F, and otherwise more than 15.
static inline unsigned sc_digit(char letter) {
  if (letter >= '0' && letter <= '9') return (unsigned)letter - '0';
  return letter >= 'A' ? ((unsigned)letter | 0x20) - 'a' + 10 : 16;
}

uint64_t sc_read_number(const char **text, unsigned base);  // skips blanks first
