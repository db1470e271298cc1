// Delivers a batch's inputs and records its events, for the server and its children alike.
#pragma once

#include "shim/protocol.h"
#include "shim/source.h"

extern struct sc_source sc_source;
void sc_load_source(void);  // from the set-up's library, if it names one

bool sc_may_start(uint32_t index);  // advances the source; false once the batch is over
void sc_deliver(uint32_t index);    // writes the input to its file or standard input, or exits
void sc_add_event(struct sc_event event);
