// Proves that there is no leak, in a small part of the time that LeakSanitizer takes.
//
// That walks every chunk of the heap several times, used or not. This follows pointers from some of
// the same roots, and adds up the blocks that it reaches. If they come to all that is allocated,
// LeakSanitizer has nothing to find.
#pragma once

#include <link.h>
#include <stdbool.h>

typedef int sc_module_visitor(struct dl_phdr_info *, size_t, void *);
typedef int sc_module_lister(sc_module_visitor *, void *);  // such as dl_iterate_phdr

void sc_prepare_walks(void);                       // before the snapshot
bool sc_is_all_reachable(sc_module_lister *list);  // false if in doubt
