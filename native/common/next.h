// For the libraries that are preloaded to replace some of libc's functions.
#pragma once

#include <dlfcn.h>

// The function that ours of this name hides.
#define NEXT(function)                                                     \
  __extension__({                                                          \
    static __typeof__(function) *next;                                     \
    if (!next) next = (__typeof__(function) *)dlsym(RTLD_NEXT, #function); \
    next;                                                                  \
  })
