// Compiled with -mavx2, which also selects xxHash's AVX2 code.
#include <immintrin.h>

#include "tap/kernel.h"
#define XXH_INLINE_ALL
#include <xxhash.h>

__attribute__((target("no-avx"))) static bool usable(void) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
}

static uint64_t zero_bytes(const uint8_t *map) {
  __m256i bytes = _mm256_loadu_si256((const __m256i *)map);
  return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()));
}

static void pack(const uint8_t *map, size_t blocks, uint64_t *bits) {
#pragma GCC unroll 4
  for (size_t block = 0; block < blocks; block++, map += SC_BLOCK) {
    bits[block] = ~(zero_bytes(map) | zero_bytes(map + 32) << 32);
  }
}

static uint64_t hash(const void *data, size_t size) { return XXH3_64bits(data, size); }

const struct sc_kernel sc_kernel_avx2 = {"avx2", usable, pack, hash};
