// The forkserver's loop. protocol.h has the protocol.
#pragma once

void sc_serve(void);  // serves batches; returns only in a child, with its first input delivered
