// Reads coverage maps, each after its size as a uint32_t. For each map and each kernel that the
// processor can run, prints the kernel's name, the map's hash, and its whole blocks packed.
#include <inttypes.h>
#include <stdio.h>

#include "tap/kernel.h"

int main(void) {
  static uint8_t memory[1 + (1 << 17)];
  static uint64_t bits[sizeof memory / SC_BLOCK];
  uint8_t *map = memory + 1;  // no kernel may count on alignment
  uint32_t size;
  while (fread(&size, sizeof size, 1, stdin)) {
    if (size >= sizeof memory || fread(map, 1, size, stdin) != size) return 1;
    const struct sc_kernel *kernel;
    for (size_t index = 0; (kernel = sc_kernel(index)); index++) {
      kernel->pack(map, size / SC_BLOCK, bits);
      printf("%s %016" PRIx64 " ", kernel->name, kernel->hash(map, size));
      for (size_t i = 0; i < size / SC_BLOCK * 8; i++) printf("%02x", ((uint8_t *)bits)[i]);
      puts("");
    }
  }
  return 0;
}
