// Start-up: reads the settings, and starts one back end and the heap.
#pragma once

void sc_start(void);  // does nothing when called again
