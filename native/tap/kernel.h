// The two loops that touch a whole coverage map, once for each instruction set.
// Every kernel gives the same results.
#pragma once

#include "common/base.h"

#define SC_BLOCK 64  // map bytes for each word of a bitmap

struct sc_kernel {
  const char *name;
  bool (*usable)(void);
  // Sets bit i % 64 of bits[i / 64] if map[i] is not zero, and clears it otherwise.
  void (*pack)(const uint8_t *map, size_t blocks, uint64_t *bits);
  uint64_t (*hash)(const void *data, size_t size);  // XXH3, 64 bits
};

extern const struct sc_kernel sc_kernel_scalar, sc_kernel_avx2, sc_kernel_neon;

// The kernels that this processor can run, fastest first; NULL past the last.
SC_EXPORT const struct sc_kernel *sc_kernel(size_t index);
