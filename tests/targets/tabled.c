// unsaved.c behind a command line that depends on the working directory.
//
//   tabled --table=FILE [INPUT]   does nothing unless FILE exists; INPUT defaults to job/input.dat
#define main drive
#include "unsaved.c"
#undef main

int main(int argc, char **argv) {
  if (argc < 2 || strncmp(argv[1], "--table=", 8) || access(argv[1] + 8, R_OK)) return 2;
  return drive(2, (char *[]){argv[0], argc > 2 ? argv[2] : "job/input.dat", NULL});
}
