// Prints its input on both streams, and exits with the number in its first byte.
#include <stdio.h>

int main(void) {
  int status = getchar();
  for (int c; (c = getchar()) != EOF;) {
    fputc(c, stdout);
    fputc(c, stderr);
  }
  return status;
}
