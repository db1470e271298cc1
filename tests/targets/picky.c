// Reaches `parse` only in the right surroundings. Each macro adds a condition:
//
//   FILES      data/table and ../above can be read, and it rewrites `state` and leaves `litter`
//   VARIABLES  DIALECT is old and FLAVOUR is mint
//   PRELOADED  a library defines device_present
//   LINKED     it calls a library's is_licensed
//   SUFFIX     the input file's name ends so
//   OPTIONS    LLVMFuzzerInitialize gets --mode=x and -depth=2
//
// Then, by its first byte, an input does this:
//
//   H  overflows in overflow        E  calls exit(42) in give_notice
//   U  overflows in underflow       L  overflows in too_long, if it has more than 8 bytes
//
// With EMPTY, the empty input overflows in no_bytes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long sink;
static int has_options;
int device_present(void) __attribute__((weak));
int is_licensed(void);

#define FAULT(name, at)                          \
  __attribute__((noinline)) void name(void) {    \
    volatile char *block = calloc(10, 1);        \
    sink = block[at + sink % 1];                 \
    free((void *)block);                         \
  }
FAULT(overflow, 10)
FAULT(underflow, -1)
FAULT(too_long, 11)
FAULT(no_bytes, 12)

__attribute__((noinline)) void give_notice(void) {
  if (!sink) exit(42);
  sink++;
}

__attribute__((noinline)) void parse(const uint8_t *data, size_t size) {
#ifdef EMPTY
  if (!size) no_bytes();
#endif
  if (size && data[0] == 'H') overflow();
  if (size && data[0] == 'U') underflow();
  if (size && data[0] == 'E') give_notice();
  if (size > 8 && data[0] == 'L') too_long();
  sink = 0;
}

static inline int is(const char *name, const char *value) {
  return getenv(name) && !strcmp(getenv(name), value);
}

static inline int can_open(const char *path, const char *mode) {
  FILE *file = fopen(path, mode);
  return file && !fclose(file);
}

static const char *complaint(const char *path) {
#ifdef FILES
  if (!can_open("data/table", "r") || !can_open("../above", "r")) return "no table";
  if (getenv("SIDECAR_FAMILY")) can_open("state", "w"), can_open("litter", "w");
#endif
#ifdef VARIABLES
  sink = !getenv("SERVICE_TOKEN") * 0;
  if (!is("DIALECT", "old") || !is("FLAVOUR", "mint")) return "no dialect";
#endif
#ifdef PRELOADED
  if (!device_present) return "no device";
#endif
#ifdef LINKED
  if (!is_licensed()) return "no licence";
#endif
#ifdef SUFFIX
  if (!strrchr(path, '.') || strcmp(strrchr(path, '.'), SUFFIX)) return "not a picture";
#endif
#ifdef OPTIONS
  if (has_options != 2) return "no options";
#endif
  return NULL;
}

#ifdef HARNESS
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (int i = 1; i < *argc; i++) {
    has_options += !strcmp((*argv)[i], "--mode=x") || !strcmp((*argv)[i], "-depth=2");
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!complaint("")) parse(data, size);
  return 0;
}
#else
int main(int argc, char **argv) {
  const char *why = complaint(argv[argc - 1]);
  if (why) return fprintf(stderr, "%s\n", why), 1;
  uint8_t data[64];
  FILE *file = argc > 1 ? fopen(argv[argc - 1], "rb") : stdin;
  if (!file) return 2;
  parse(data, fread(data, 1, sizeof data, file));
  return fclose(file);
}
#endif
