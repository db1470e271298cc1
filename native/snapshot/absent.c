// Stands in for the engine on processors other than x86-64.
#include "snapshot/snapshot.h"

enum sc_reason sc_snapshot_take(struct sc_host host) {
  (void)host;
  return SC_FOR_PROCESSOR;
}

bool sc_snapshot_is_taken(void) { return false; }
void sc_snapshot_pause(void) {}
void sc_snapshot_resume(void) {}
