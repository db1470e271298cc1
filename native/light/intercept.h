// How the runtime stands in for a library function, for the program and for all its libraries.
#pragma once

#include <string.h>

#include "light/light.h"

struct sc_real {
  const char *name;
  void *function;
};

// Weak, so that a program's own definition wins. Triage knows a runtime's frames by the prefix.
#define REPLACE(result, name, ...)                                                              \
  __asm__(".weak " #name "\n.type " #name ", @function\n.set " #name ", __interceptor_" #name); \
  SC_EXPORT result __interceptor_##name(__VA_ARGS__)

// Likewise, and REAL(name) is the function that it hides. All are looked up once, before any fork.
#define INTERCEPT(result, name, ...)                                                       \
  __attribute__((section("sc_real"), used)) struct sc_real sc_real_##name = {#name, NULL}; \
  REPLACE(result, name, __VA_ARGS__)

#define REAL(name) ((__typeof__(&__interceptor_##name))sc_real_##name.function)

#define ACCESS(name, start, size, writes) \
  ((struct sc_access){(uintptr_t)(start), size, writes, #name, SC_CALLER})
#define READS(name, start, size) sc_check(ACCESS(name, start, size, false))
#define WRITES(name, start, size) sc_check(ACCESS(name, start, size, true))

// For the runtime's own, unchecked use.
#define DECLARE_REAL(name)              \
  extern struct sc_real sc_real_##name; \
  SC_EXPORT __typeof__(name) __interceptor_##name

DECLARE_REAL(memcpy);
DECLARE_REAL(memmove);
DECLARE_REAL(memset);
DECLARE_REAL(strlen);
DECLARE_REAL(strnlen);

// With the NUL, as far as that lies within `limit`.
static inline size_t string_size(const char *text, size_t limit) {
  return sc_min(REAL(strnlen)(text, limit) + 1, limit);
}
