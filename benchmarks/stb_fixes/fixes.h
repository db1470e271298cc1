// What the lines that benchmarks/fixing.py puts into a header may call.
#include <stdint.h>

#define FIX(cause, condition) ((condition) && fix_is_on(cause))

// Returns whether the variable FIXES names the cause, and says on stderr that its fix would act.
int fix_is_on(const char *cause);

// Returns whether the input holds `count` bytes at `offset`.
int fits(int64_t offset, int64_t count);

// Returns the input's big-endian number at `offset`, or 0 if that is outside.
int peek16(int64_t offset);

// Returns a copy of the input from `offset` on, if there is any, and then zeros.
uint8_t *padded(int64_t offset);
