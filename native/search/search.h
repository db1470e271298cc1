// The search, as the rest of the shim sees it. area.h has its contract with the worker.
#pragma once

#include "common/base.h"

void sc_search_attach(int area_fd);  // in the server, once the build has started
bool sc_is_searching(void);

// Takes in the last run, unless that is done, and returns whether there is another input.
bool sc_search_advance(void);
void sc_search_failed(bool crashed);  // in place of that, for a run that did not come to its end

const uint8_t *sc_search_input(size_t *size);  // for the run that starts now

// Where the input went, for a taint build to label it.
void sc_search_copied(const uint8_t *data, size_t size);
void sc_search_written(int fd);
