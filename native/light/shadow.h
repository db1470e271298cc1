// FuZZan's min-shadow: one byte for each 8 of memory. It holds 0 if all 8 may be used, 1 to 7 if
// only so many may, and else 0x80 with the reason.
#pragma once

#include "light/state.h"

#define SC_ADDRESS_BITS 47

extern const struct sc_backend sc_shadow;

static inline const int8_t *sc_shadow_of(uintptr_t address) {
  return sc_light.shadow + (address << (64 - SC_ADDRESS_BITS) >> (64 - SC_ADDRESS_BITS + 3));
}

// Whether an access may be bad. For up to 16 bytes, which no redzone fits between.
static inline bool sc_shadow_suspects(uintptr_t start, size_t size) {
  uintptr_t last = start + size - 1;
  int8_t at_start = *sc_shadow_of(start), at_last = *sc_shadow_of(last);
  if (!SC_UNLIKELY(at_start | at_last)) return false;
  return (start ^ last) > 7 ? true : (int8_t)(last & 7) >= at_last;
}
