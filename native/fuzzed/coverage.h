// afl-fuzz's coverage map, and the input's place, as the server needs them to run an input again.
#pragma once

#include "common/base.h"

bool sc_coverage_attach(size_t size);  // as the target has told afl-fuzz
const void *sc_coverage_map(void);
uint64_t sc_coverage_hash(int status);
void sc_forget_run(void);  // leaves both as afl-fuzz left them before it

// In the runner: the edges of the prefix belong to every run, though it ran only once.
void sc_note_prefix(void);
void sc_replay_prefix(void);
