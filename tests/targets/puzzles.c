// Bugs that plain coverage is slow to find. The first byte chooses one, and none crashes a plain
// build. Each is a heap overflow in the function of its name, but for `in_product`.
//
//   c  behind_arithmetic   a 32-bit comparison of a value computed from two fields
//   m  behind_chain        a memcmp, a switch, a strcmp and a length
//   f  behind_table        one of 64 functions in a table, and a comparison in that
//   v  by_value            an index that is in bounds but for one value, on the seed's own path
//   p  in_product          a signed overflow that needs two large fields, on the seed's own path
#include "drive.h"

#define OVERFLOW()                       \
  do {                                   \
    char *volatile block = malloc(10);   \
    block[10] = 1;                       \
    free(block);                         \
  } while (0)

static uint32_t little(const uint8_t *at) { return at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24; }
static uint32_t big(const uint8_t *at) { return __builtin_bswap32(little(at)); }

APART static void behind_arithmetic(const uint8_t *data) {
  if ((little(data + 4) ^ 0x5bd1e995) * 0x9e3779b1 + 77 != 0xdecafbad) return;
  if (big(data + 12) / 3 + data[20] != 0x12345678) return;
  OVERFLOW();  // the aim
}

APART static void behind_chain(const uint8_t *data, size_t size) {
  char word[9] = {0};
  if (memcmp(data + 2, "CHAINED!", 8)) return;
  switch (big(data + 10)) {
    case 0x11223344: sink -= 2; break;
    case 0x7a7a0001: sink ^= 3; break;
    case 0x0badf00d:
      memcpy(word, data + 14, 8);
      if (!strcmp(word, "sesame") && size == 333) OVERFLOW();
  }
}

APART static void harmless(const uint8_t *data) { sink += data[3]; }

APART static void behind_table(const uint8_t *data) {
  if (little(data + 8) - data[2] == 0xfeedc0de) OVERFLOW();
}

static void (*volatile table[64])(const uint8_t *) = {[0 ... 40] = harmless, behind_table, [42 ... 63] = harmless};

APART static void by_value(const uint8_t *data) {
  uint32_t index = big(data + 6);
  char *volatile block = malloc(70001);
  if (index <= 70001) block[index] = 1;
  free(block);
}

APART static void in_product(const uint8_t *data) {
  sink = (data[5] << 8 | data[6]) * (data[17] << 8 | data[18]);
}

static void parse(const uint8_t *data, size_t size) {
  if (size < 24 || data[1] != ':') return;
  if (data[0] == 'c') behind_arithmetic(data);
  if (data[0] == 'm') behind_chain(data, size);
  if (data[0] == 'f') table[(data[2] * 7 + 3) % 64](data);
  if (data[0] == 'v') by_value(data);
  if (data[0] == 'p') in_product(data);
}
