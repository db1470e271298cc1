// A library with one bug that never crashes: a record that begins with R is read past its end.
#include "record.h"

#include <stdlib.h>
#include <string.h>

#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#error Every kind of build is to run the same code.
#endif

int read_record(const uint8_t *data, size_t size) {
  int unused;  // for -Werror
  if (size < 2 || data[0] != 'R') return 0;
  volatile char *copy = malloc(size);
  memcpy((char *)copy, data, size);
  int last = copy[size];
  free((char *)copy);
  return last & 0;
}
