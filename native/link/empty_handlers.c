// Linked into a fuzz build in place of UBSan's minimal runtime. A failed check only has to take a
// branch of its own, which the fuzzer's coverage shows, so its handler does nothing.
//
// They are weak and hidden, so that each program and shared library can have its own. Those for
// pointers are for benchmarks/checks.py, which shows why the build has no such checks.
#define EMPTY(name) \
  __attribute__((weak, visibility("hidden"))) void __ubsan_handle_##name##_minimal(void) {}

EMPTY(add_overflow)
EMPTY(alignment_assumption)
EMPTY(divrem_overflow)
EMPTY(float_cast_overflow)
EMPTY(invalid_builtin)
EMPTY(load_invalid_value)
EMPTY(mul_overflow)
EMPTY(negate_overflow)
EMPTY(nonnull_arg)
EMPTY(nonnull_return)
EMPTY(out_of_bounds)
EMPTY(pointer_overflow)
EMPTY(shift_out_of_bounds)
EMPTY(sub_overflow)
EMPTY(type_mismatch)
EMPTY(vla_bound_not_positive)
