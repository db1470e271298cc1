#include "tap/kernel.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static bool always(void) { return true; }

// One bit for each byte of a little-endian word.
static uint64_t pack_word(uint64_t bytes) {
  const uint64_t low = UINT64_C(0x7f7f7f7f7f7f7f7f);
  uint64_t tops = (((bytes & low) + low) | bytes) & ~low;
  return (tops >> 7) * UINT64_C(0x0102040810204080) >> 56;
}

static void pack(const uint8_t *map, size_t blocks, uint64_t *bits) {
  for (size_t block = 0; block < blocks; block++, map += SC_BLOCK) {
    uint64_t words[8], packed = 0;
    memcpy(words, map, sizeof words);
    for (int i = 0; i < 8; i++) packed |= pack_word(words[i]) << 8 * i;
    bits[block] = packed;
  }
}

static uint64_t hash(const void *data, size_t size) { return XXH3_64bits(data, size); }

const struct sc_kernel sc_kernel_scalar = {"scalar", always, pack, hash};

static const struct sc_kernel *const kernels[] = {
#if defined(__x86_64__)
    &sc_kernel_avx2,
#elif defined(__aarch64__)
    &sc_kernel_neon,
#endif
    &sc_kernel_scalar,
};

const struct sc_kernel *sc_kernel(size_t index) {
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
    if (kernels[i]->usable() && index-- == 0) return kernels[i];
  }
  return NULL;
}
