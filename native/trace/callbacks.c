// The trace build's callbacks: SanitizerCoverage's, and the libc calls that the linker wraps.
#include "trace/record.h"

#define COMPARISONS(width, type)                                                 \
  SC_EXPORT void __sanitizer_cov_trace_cmp##width(type a, type b) {              \
    sc_record(SC_USE_COMPARISON, width, a, b, 0);                                \
  }                                                                              \
  SC_EXPORT void __sanitizer_cov_trace_const_cmp##width(type constant, type a) { \
    sc_record(SC_USE_CONSTANT, width, a, constant, 0);                           \
  }

FOR_EACH_WIDTH(COMPARISONS)

SC_EXPORT void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases) {
  sc_record(SC_USE_SWITCH, (uint8_t)((cases[1] + 7) / 8), value, (uintptr_t)cases, 0);
}

static void amount(uint64_t value) { sc_record(SC_USE_AMOUNT, 8, value, 0, 0); }

SC_EXPORT void __sanitizer_cov_trace_gep(uintptr_t index) { amount(index); }
SC_EXPORT void __sanitizer_cov_trace_div4(uint32_t divisor) { amount(divisor); }
SC_EXPORT void __sanitizer_cov_trace_div8(uint64_t divisor) { amount(divisor); }
SC_EXPORT void __sanitizer_cov_trace_pc_indir(uintptr_t to) { sc_record_call(SC_CALLER, to, 0); }

#define WRAP(result, name, parameters, arguments, note) \
  result __real_##name parameters;                      \
  SC_EXPORT result __wrap_##name parameters {           \
    note;                                               \
    return __real_##name arguments;                     \
  }

#define COMPARES(name, text)                                                 \
  WRAP(int, name, (const void *a, const void *b, size_t size), (a, b, size), \
       sc_record_memory(a, b, size, text, 0))
#define COMPARES_WHOLE(name) \
  WRAP(int, name, (const char *a, const char *b), (a, b), sc_record_memory(a, b, SIZE_MAX, true, 0))

COMPARES(memcmp, false)
COMPARES(bcmp, false)
COMPARES(strncmp, true)
COMPARES(strncasecmp, true)
COMPARES_WHOLE(strcmp)
COMPARES_WHOLE(strcasecmp)
WRAP(void *, memcpy, (void *to, const void *from, size_t size), (to, from, size), amount(size))
WRAP(void *, memmove, (void *to, const void *from, size_t size), (to, from, size), amount(size))
WRAP(void *, memset, (void *to, int byte, size_t size), (to, byte, size), amount(size))
WRAP(void *, malloc, (size_t size), (size), amount(size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size), amount(count *size))
WRAP(void *, realloc, (void *old, size_t size), (old, size), amount(size))
