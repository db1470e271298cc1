#include "light/intercept.h"

#include <dlfcn.h>

FOR_OWN_CALLS(DEFINE_REAL)
extern struct sc_real __start_sc_real[], __stop_sc_real[];

void sc_find_real_functions(void) {
  for (struct sc_real *real = __start_sc_real; real < __stop_sc_real; real++) {
    real->function = dlsym(RTLD_NEXT, real->name);
  }
}
