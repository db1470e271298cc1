// ReZZan's tokens: poisoned memory holds a random value, so there is no metadata to fault in.
//
// The word at address A is a token if it holds nonce ^ A ^ payload, for a payload below
// SC_PAYLOADS. With the address in it, a copy of a token is none. The payload is 8 times the
// reason, plus the number of bytes that may be used in the word before, if an object ends within
// that.
#pragma once

#include "light/state.h"

#define SC_PAYLOADS 64

extern const struct sc_backend sc_tokens;

static inline uint64_t sc_payload(uintptr_t word) {
  return *(const volatile uint64_t *)word ^ word ^ sc_light.nonce;
}

static inline bool sc_is_token(uintptr_t word) { return sc_payload(word) < SC_PAYLOADS; }

// Whether `payload` says that the byte at `last`, in the word before its own, is past the end.
static inline bool sc_cuts_off(uint64_t payload, uintptr_t last) {
  return payload < SC_PAYLOADS && (payload & 7) - 1 < (last & 7);
}

// Whether an access may be bad. For up to 16 bytes, which no redzone fits between.
static inline bool sc_tokens_suspect(uintptr_t start, size_t size) {
  uintptr_t last = start + size - 1, word = last & ~7ul;
  if (sc_is_token(word) || (size > 1 && sc_is_token(start & ~7ul))) return true;
  if (sc_light.mode == SC_TOKENS_LITE) return false;
  return !((word + 8) % SC_PAGE) || sc_cuts_off(sc_payload(word + 8), last);
}
