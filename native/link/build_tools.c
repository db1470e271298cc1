// Linked into sidecar-cc's ASan builds. A build runs programs of its own, such as table
// generators, and would stop at their leaks. So leaks pass while make, under SIDECAR_BUILD, or a
// configure script is running the program.
#include <stdlib.h>
#include <string.h>

extern char *program_invocation_short_name;
__attribute__((weak)) void __lsan_disable(void);

__attribute__((constructor(101))) static void pass_leaks_during_the_build(void) {
  const char *name = program_invocation_short_name;
  int probe = !strcmp(name, "conftest") || !strncmp(name, "cmTC_", 5);
  if (__lsan_disable && (probe || (getenv("SIDECAR_BUILD") && getenv("MAKELEVEL")))) {
    __lsan_disable();
  }
}
