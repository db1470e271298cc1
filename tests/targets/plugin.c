// A library, linked or opened. G and P leak, in load_glyphs and load_palette. H overflows in
// read_row, unless it is built with FIXED.
#include <stdlib.h>

static void *volatile last;
static volatile int zero;

__attribute__((noinline)) static void load_glyphs(void) { last = malloc(40), last = NULL; }
__attribute__((noinline)) static void load_palette(void) { last = malloc(72), last = NULL; }

__attribute__((noinline)) static void read_row(void) {
  volatile char *row = calloc(8, 1);
#ifndef FIXED
  zero = row[8 + zero];
#endif
  free((void *)row);
}

void plugin_run(int kind) {
  if (kind == 'G') load_glyphs();
  if (kind == 'P') load_palette();
  if (kind == 'H') read_row();
  zero = 0;
}

int device_present(void) { return 1; }
int is_licensed(void) { return 1; }
