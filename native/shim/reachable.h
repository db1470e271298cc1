// Proves that there is no leak, in a small part of the time that LeakSanitizer takes.
//
// That walks every chunk of the heap several times, used or not. This follows pointers from some of
// the same roots, and adds up the blocks that it reaches. If they come to all that is allocated,
// LeakSanitizer has nothing to find.
#pragma once

#include <stdbool.h>

void sc_prepare_walks(void);     // before the snapshot
bool sc_is_all_reachable(void);  // false if in doubt
