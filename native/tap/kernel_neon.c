#include <arm_neon.h>
#include <sys/auxv.h>

#include "tap/kernel.h"
#define XXH_INLINE_ALL
#include <xxhash.h>

static bool usable(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMD; }

// NEON has no movemask: give each hit byte its bit's weight, then add neighbours three times.
static uint8x16_t weigh(const uint8_t *map) {
  const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  uint8x16_t bytes = vld1q_u8(map);
  return vandq_u8(vtstq_u8(bytes, bytes), weights);
}

static void pack(const uint8_t *map, size_t blocks, uint64_t *bits) {
  for (size_t block = 0; block < blocks; block++, map += SC_BLOCK) {
    uint8x16_t low = vpaddq_u8(weigh(map), weigh(map + 16));
    uint8x16_t high = vpaddq_u8(weigh(map + 32), weigh(map + 48));
    uint8x16_t sums = vpaddq_u8(low, high);
    bits[block] = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }
}

static uint64_t hash(const void *data, size_t size) { return XXH3_64bits(data, size); }

const struct sc_kernel sc_kernel_neon = {"neon", usable, pack, hash};
