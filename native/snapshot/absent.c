// Stands in for the engine on processors other than x86-64.
#include "snapshot/snapshot.h"

void sc_snapshot_take(const struct sc_host *host) { host->fail(SC_FOR_PROCESSOR); }
bool sc_snapshot_is_taken(void) { return false; }
void sc_snapshot_pause(void) {}
void sc_snapshot_resume(void) {}
