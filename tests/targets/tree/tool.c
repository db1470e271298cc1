#include <stdio.h>

#include "lib/record.h"

int main(int argc, char **argv) {
  uint8_t data[64];
  FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (!file) return 2;
  fclose(fopen("litter", "w"));
  read_record(data, fread(data, 1, sizeof data, file));
  return fclose(file);
}
