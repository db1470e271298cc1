// Overflows that happen inside libc belong to the line that called it.
// CLEAN "cabc" "sabc\x00" "labc\x00" "pabc\x00" "f1" "n1."
#include "harness.h"

static void handle(char command, const char *text, size_t size, char *field) {
  if (command == 'c') {
    // BUG heap-buffer-overflow in handle: "c123456789" "c"*100
    memcpy(field, text, size);
  } else if (command == 's' && memchr(text, 0, size)) {
    // BUG heap-buffer-overflow in handle: "s12345678\x00" "sa much longer text\x00"
    strcpy(field, text);
  } else if (command == 'l') {
    // BUG heap-buffer-overflow in handle: "lno end" "lx"
    printf("%zu\n", strlen(text));
  } else if (command == 'p') {
    // BUG heap-buffer-overflow in handle: "pno end" "px"
    printf("<%s>\n", text);
  } else if (command == 'f') {
    // BUG heap-buffer-overflow in handle: "f\x7f" "fz"
    sprintf(field, "code %d", text[0]);
  } else if (command == 'n') {
    // BUG heap-buffer-overflow in handle: "n1" "n1234"
    field[0] = (char)atoi(text);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  char *field = calloc(1, 8);
  handle((char)data[0], (const char *)data + 1, size - 1, field);
  fwrite(field, 1, 8, stdout);
  free(field);
  return 0;
}
