// The table of descriptors: what each one is, and the calls that copy and close them.
#pragma once

#include "snapshot/kernel.h"

// A descriptor with none of these is closed, as far as the program knows.
enum sc_descriptor {
  SC_OPEN = 1,
  SC_INHERITED = 2,  // its file was open at the snapshot, so all runs share its offset and flags
  SC_SINK = 4,       // /dev/null
  SC_NO_READ = 8,    // it would take what a fork must still find, or move the offset for good
  SC_NO_WRITE = 16,  // it would change what a fork must still find
};

bool sc_descriptors_take(int reports, bool rewinds);
int sc_descriptors_hide(long fd);  // moves one of the engine's out of sight; negative if it fails

unsigned sc_descriptor(long fd);
long sc_descriptors_add(long result);  // of a call that opens one; returns that, or a refusal
long sc_descriptors_call(const struct sc_call *call);
bool sc_descriptors_restore(void);
