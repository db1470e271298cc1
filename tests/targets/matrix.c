// One access to one object, as the input says: "REGION SIZE WAY OFFSET". tests/support/matrix.py
// makes the cases. A way that is none of these does nothing.
#include "drive.h"

#define SIZES(each) each(1) each(8) each(13) each(16) each(40) each(100) each(1001) each(4096)
#define IS(word, text) (!strcmp(word, text))
#define DIRECT(name, type)                      \
  typedef type __attribute__((may_alias)) name; \
  if (IS(way, "read-" #name)) sink = (long)*(volatile name *)at; \
  if (IS(way, "write-" #name)) *(volatile name *)at = 1;

static volatile size_t three = 3;

// Each of libc's uses three bytes.
APART static void touch(char *at, const char *way) {
  char other[8] = "xx";
  DIRECT(byte, uint8_t)
  DIRECT(half, uint16_t)
  DIRECT(word, uint32_t)
  DIRECT(wide, uint64_t)
  if (IS(way, "read-memcpy")) memcpy(other, at, three);
  if (IS(way, "read-memcmp")) sink = memcmp(at, other, three);
  if (IS(way, "read-fwrite")) fwrite(at, 1, three, stdout);
  if (IS(way, "write-memset")) memset(at, 1, three);
  KEEP(other);
  if (IS(way, "write-strncpy")) strncpy(at, "ab", three);
  if (IS(way, "write-snprintf")) snprintf(at, three, "%d", (int)three * 100);
  if (IS(way, "write-fread")) sink = (long)fread(at, 1, three, fopen("/dev/zero", "r"));
  KEEP(at);
}

// With neighbours, as objects have.
#define DEFINE(n)                                               \
  char before_##n[24] = {1}, global_##n[n] = {1};               \
  APART static void on_stack_##n(long offset, const char *way) { \
    char before[24], object[n], after[24];                      \
    KEEP(before); KEEP(after); KEEP(before_##n);                \
    touch(object + offset, way);                                \
  }

SIZES(DEFINE)

APART static void on_alloca(size_t size, long offset, const char *way) {
  char object[size];
  touch(object + offset, way);
}

APART static void on_heap(const char *region, size_t size, long offset, const char *way) {
  char *before = malloc(size), *volatile object = malloc(size), *after = malloc(size), local[8];
  KEEP(before); KEEP(after); KEEP(local);
  if (IS(region, "freed")) free(object);
  if (IS(region, "moved")) KEEP(realloc(object, 2 * size));
  if (IS(way, "free")) free(object + offset);
  if (IS(way, "realloc")) KEEP(realloc(object + offset, size + 1));
  if (IS(way, "free-foreign")) free(object = offset ? local : global_8);
  touch(object + offset, way);
}

static void parse(const uint8_t *data, size_t length) {
  char text[64] = {0}, region[16], way[24];
  size_t size;
  long offset;
  memcpy(text, data, length < 63 ? length : 63);
  if (sscanf(text, "%15s %zu %23s %ld", region, &size, way, &offset) != 4) return;
#define CHOOSE(n)                                                    \
  if (size == n && IS(region, "stack")) return on_stack_##n(offset, way); \
  if (size == n && IS(region, "global")) return touch(global_##n + offset, way);
  SIZES(CHOOSE)
  IS(region, "alloca") ? on_alloca(size, offset, way) : on_heap(region, size, offset, way);
}
