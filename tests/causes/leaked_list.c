// An early return loses a list, however long, with the names that hang from it.
// CLEAN "abc"
#include "harness.h"

struct item {
  struct item *next;
  char *name;
};

static struct item *prepend(struct item *list, char letter) {
  // BUG memory-leak in prepend: "a!" "abc!" "abcdefghij!"
  struct item *item = malloc(sizeof *item);
  item->next = list;
  item->name = strdup((char[]){letter, 0});
  return item;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct item *list = NULL;
  for (size_t i = 0; i < size; i++) {
    if (data[i] == '!') return 0;
    list = prepend(list, (char)data[i]);
  }
  for (struct item *next; list; list = next) {
    next = list->next;
    puts(list->name);
    free(list->name);
    free(list);
  }
  return 0;
}
