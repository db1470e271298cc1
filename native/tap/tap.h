// The tap's core, behind all three ways in: rank an execution's pattern, and publish it if the
// daemon wants that rank. One thread at a time may use a tap.
//
// It reads these variables, which `sidecar run` and `sidecar env` set:
//   SIDECAR_CAMPAIGN   the campaign's part of the ring's name; without it the tap stays off
//   SIDECAR_PATTERN    unique_trace or coverage_increase, else simplify_trace;
//                      AFL_SAN_ABSTRACTION stands in for it
//   SIDECAR_DIAL       all or record: a new ring's dial until the daemon sets it
//   SIDECAR_RING_KB    a new ring's capacity, a power of two
#pragma once

#include "tap/pattern.h"
#include "tap/producer.h"

struct sc_tap;

// Returns NULL when the process is not to be tapped. A ring that cannot be made now is tried again
// each second, and executions pass unseen until then.
SC_EXPORT struct sc_tap *sc_tap_open(const char *binary, const char *instance, enum sc_way way);
SC_EXPORT void sc_tap_close(struct sc_tap *tap);

// An execution is reported in two steps, since stock afl-fuzz shows its map before its status.
// The map is read in the first step and the input in the second.
SC_EXPORT void sc_tap_take(struct sc_tap *tap, const struct sc_region *regions, size_t count);
SC_EXPORT void sc_tap_offer(struct sc_tap *tap, const void *input, size_t size,
                            enum sc_status status);

// For a forked child, which must not write to its parent's ring or keep it locked.
void sc_tap_disown(struct sc_tap *tap);
