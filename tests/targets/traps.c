// One kind of undefined behaviour for each first byte, on the line that its comment names.
#include "drive.h"

static volatile int large = 0x7fffffff, least = -0x7fffffff - 1, zero, forty = 40;
static volatile double huge = 1e30;
static volatile union {
  char number;
  _Bool truth;
} neither = {7};
static int *volatile nowhere;
static int table[4];

__attribute__((nonnull)) APART static void need(int *pointer) { KEEP(pointer); }

APART static void add(void) { sink = large + forty; }           // a
APART static void subtract(void) { sink = least - forty; }      // s
APART static void multiply(void) { sink = large * forty; }      // m
APART static void negate(void) { sink = -least; }               // n
APART static void divide(void) { sink = forty / zero; }         // d
APART static void shift(void) { sink = 1 << forty; }            // h
APART static void look_up(void) { sink = table[forty]; }        // i
APART static void follow(void) { sink = *nowhere; }             // p
APART static void pass(void) { need(nowhere); }                 // r
APART static void load(void) { sink = neither.truth; }          // b
APART static void count(void) { sink = __builtin_ctz(zero); }   // z
APART static void convert(void) { sink = (int)huge; }           // f
APART static void offset(void) { KEEP(nowhere + forty); }       // o
APART static void reserve(void) { char a[zero]; KEEP(a); }      // v

// An optimiser gives both sums one trap.
APART static void twice(int second) {
  sink = (second ? 1 : large) + forty;
  sink = large + forty;
}

static void parse(const uint8_t *data, size_t size) {
  static const char letters[] = "asmndhiprbzfov";
  static void (*const faults[])(void) = {add,    subtract, multiply, negate, divide,  shift,  look_up,
                                         follow, pass,     load,     count,  convert, offset, reserve};
  const char *letter = size && data[0] ? strchr(letters, data[0]) : NULL;
  if (letter) faults[letter - letters]();
  if (size && data[0] == '2') twice(size > 1);
}
