// A cursor that outlives a reallocation, and a session that is used after it was closed.
// CLEAN "ww" "gsw" "c"
#include "harness.h"

struct session {
  int requests;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct session *session = calloc(1, sizeof *session);
  size_t room = 16;
  char *buffer = calloc(1, room), *cursor = buffer;
  int closed = 0;
  for (size_t i = 0; i < size && i < 8; i++) {
    if (data[i] == 'g') buffer = realloc(buffer, room *= 2);
    if (data[i] == 's') cursor = buffer;
    if (data[i] == 'c' && !closed++) free(session);
    // BUG heap-use-after-free in LLVMFuzzerTestOneInput: "gw" "wwgw" "gsggw"
    if (data[i] == 'w') *cursor++ = 'w';
    // BUG heap-use-after-free in LLVMFuzzerTestOneInput: "cr" "rrcr" "gcr"
    if (data[i] == 'r') printf("%d\n", ++session->requests);
  }
  puts(buffer);
  free(buffer);
  if (!closed) free(session);
  return 0;
}
