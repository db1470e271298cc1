// The whole shadow is reserved, since libraries, threads and mmap lie high. What is never touched
// costs nothing; the saving over ASan's is that one dense heap touches few, adjacent pages of it.
#include "light/shadow.h"

#include <sys/mman.h>

#include "light/intercept.h"

#define SHADOW_BYTES (1ull << (SC_ADDRESS_BITS - 3))

static void start_shadow(void) {
  sc_light.shadow = sc_reserve(SHADOW_BYTES);
  // So that a wild pointer into the shadow faults.
  uintptr_t own = sc_round_up((uintptr_t)sc_shadow_of((uintptr_t)sc_light.shadow), SC_PAGE);
  mprotect((void *)own, SHADOW_BYTES / 8 - SC_PAGE, PROT_NONE);
}

static void fill(uintptr_t start, uintptr_t end, int value) {
  if (start < end) REAL(memset)((void *)sc_shadow_of(start), value, (end - start) / 8);
}

static void poison(uintptr_t start, uintptr_t end, enum sc_why why) {
  if (start & 7) *(int8_t *)sc_shadow_of(start) = (int8_t)(start & 7);
  fill(sc_round_up(start, 8), end, 0x80 | (int)why);
}

static void clear(uintptr_t start, uintptr_t end) { fill(start, end, 0); }

static struct sc_hit first_bad(uintptr_t start, size_t size) {
  uintptr_t end = start + size;
  for (uintptr_t word = start & ~7ul; word < end; word += 8) {
    const int8_t *shadow = sc_shadow_of(word);
    if (!(word & 63) && !*(const uint64_t *)shadow) {
      word += 56;
    } else if (*shadow < 0) {
      return (struct sc_hit){sc_max(word, start), *shadow & 7};
    } else if (*shadow && word + (uintptr_t)*shadow < end) {
      enum sc_why why = shadow[1] < 0 ? shadow[1] & 7 : SC_BY_HAND;
      return (struct sc_hit){sc_max(word + (uintptr_t)*shadow, start), why};
    }
  }
  return (struct sc_hit){0};
}

const struct sc_backend sc_shadow = {start_shadow, poison, clear, first_bad};
