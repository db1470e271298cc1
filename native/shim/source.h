// A source of inputs gives the forkserver the input for each run. The default is the batch in
// shared memory. The library at `setup.source_path` replaces it, by exporting `sidecar_source`.
//
// Calls come from the server and from its children, never two at once. A child may die at any time,
// so a source keeps its state in shared memory. Every function but `input` may be NULL.
#pragma once

#include "common/base.h"

struct sc_source {
  // Takes over `setup.source_fd`. Called once, in the server, after the build's start-up.
  void (*attach)(int fd);
  // Ends the last run and prepares the next input. Returns whether there is one. The request's
  // count or slice may end the batch first, so a second call before `input` must change nothing.
  bool (*advance)(void);
  // Returns the input for the run that starts now, which is number `index` of its batch.
  const uint8_t *(*input)(uint32_t index, size_t *size);
  // Say where the input went: into a harness's buffer, or into a file.
  void (*copied)(const uint8_t *data, size_t size);
  void (*written)(int fd);
  // Says, before `advance`, that the run crashed, or else ran out of time or memory.
  void (*failed)(bool crashed);
};
