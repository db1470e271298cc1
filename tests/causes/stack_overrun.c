// A tokenizer with a fixed buffer. UBSan and then ASan report the one store.
// CLEAN "short words only"
#include "harness.h"

static size_t print_word(const uint8_t *text, size_t size) {
  char word[8];
  size_t length = 0;
  while (length < size && text[length] != ' ') {
    // BUG stack-buffer-overflow in print_word: "overlong!" "a tremendously long one" "x"*300
    word[length] = (char)text[length];
    length++;
  }
  fwrite(word, 1, length, stdout);
  return length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  for (size_t at = 0; at < size; at++) at += print_word(data + at, size - at);
  return 0;
}
