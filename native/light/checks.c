#include "light/checks.h"

#include "light/shadow.h"
#include "light/tokens.h"

void sc_check(struct sc_access access) {
  if (!access.size) return;
  if (access.size > PTRDIFF_MAX || access.start + access.size < access.start) {
    sc_report("negative-size-param", access.start, access.caller);
  }
  struct sc_hit hit = sc_light.backend.first_bad(access.start, access.size);
  if (SC_UNLIKELY(hit.address)) sc_report_access(access, hit);
}

__attribute__((noinline)) static void check_slowly(uintptr_t start, size_t size, bool writes,
                                                   uintptr_t caller) {
  sc_check((struct sc_access){start, size, writes, NULL, caller});
}

static inline bool suspects(uintptr_t start, size_t size) {
  if (sc_light.mode == SC_SHADOW) return sc_shadow_suspects(start, size);
  return sc_light.mode == SC_TREE || sc_tokens_suspect(start, size);
}

// The calls that the compiler puts before each access.
#define CHECK(name, size, writes)                                                         \
  SC_EXPORT void __asan_##name##size(uintptr_t start) {                                   \
    if (SC_UNLIKELY(suspects(start, size))) check_slowly(start, size, writes, SC_CALLER); \
  }

#define CHECKS(name, writes)                                      \
  CHECK(name, 1, writes)                                          \
  CHECK(name, 2, writes)                                          \
  CHECK(name, 4, writes)                                          \
  CHECK(name, 8, writes)                                          \
  CHECK(name, 16, writes)                                         \
  SC_EXPORT void __asan_##name##N(uintptr_t start, size_t size) { \
    check_slowly(start, size, writes, SC_CALLER);                 \
  }

CHECKS(load, false)
CHECKS(store, true)
