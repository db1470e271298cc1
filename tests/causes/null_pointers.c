// Look-ups whose failure nobody checks: once in our code, once inside libc.
// CLEAN "ka" "vkey=12"
#include "harness.h"

struct entry {
  char key;
  int uses;
} entries[] = {{'a', 0}, {'b', 0}};

struct entry *find(char key) {
  for (int i = 0; i < 2; i++) {
    if (entries[i].key == key) return &entries[i];
  }
  return NULL;
}

static void use(char key) {
  // BUG null-pointer-use|SEGV in use: "kz" "k0" "kc"
  find(key)->uses++;
}

static size_t value_length(const char *line) {
  // BUG invalid-null-argument|SEGV in value_length: "vkey" "vno sign"
  return strlen(strchr(line, '='));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char line[32] = {0};
  memcpy(line, data, size < 31 ? size : 31);
  if (line[0] == 'k') use(line[1]);
  if (line[0] == 'v') printf("%zu\n", value_length(line));
  return 0;
}
