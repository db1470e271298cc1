// Remembers the libraries that a target closes. A leak check comes after that, when the runtime can
// no longer say whose code its stacks name.
#pragma once

#include <stdbool.h>

// Writes a line to REPORTS for each closed library, and with `all` for each loaded one too:
//   sidecar: library START END BIAS PATH
void sc_print_libraries(bool all);
