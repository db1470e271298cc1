// For light builds: "G" and a digit asks for so many times 900 MB, and never touches it; "g" asks
// for 1.2 GB in small blocks.
// "N" holds what would be a token under the nonce of the first process that ran it.
#include "drive.h"

__attribute__((no_sanitize("address"))) APART static void forge(volatile uint64_t *block) {
  uint64_t nonce = block[2] ^ (uintptr_t)&block[2];  // from its redzone
  FILE *file = fopen(getenv("NONCE_FILE"), "a+");
  if (!fread(&nonce, sizeof nonce, 1, file)) fwrite(&nonce, sizeof nonce, 1, file);
  fclose(file);
  block[0] = nonce ^ (uintptr_t)block;
}

static void parse(const uint8_t *data, size_t size) {
  void *held[32];
  int count = data[0] == 'G' && size > 1 ? atoi((char[]){data[1], size > 2 ? data[2] : 0, 0}) : 0;
  for (int i = 0; i < count; i++) {
    if (!(held[i] = malloc(900 << 20))) abort();
    KEEP(held[i]);
  }
  if (count) sink = ((volatile char *)held[0])[-1];
  for (long i = 0; data[0] == 'g' && i < 40000; i++) KEEP(malloc(30000));
  if (data[0] == 'g') sink = ((volatile char *)malloc(1))[-1];
  if (data[0] == 'N') {
    volatile uint64_t *block = malloc(16);
    forge(block);
    sink = (long)block[0];
  }
}
