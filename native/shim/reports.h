// Writes to REPORTS (protocol.h), and tells how far it is written.
#pragma once

#include "common/base.h"

__attribute__((format(printf, 1, 2))) void sc_print(const char *format, ...);

// Writes the caller's stack in the runtimes' form: from the frame at `pc`, or whole if that is 0.
void sc_print_stack(uintptr_t pc);
void sc_load_unwinder(void);  // before a signal handler may need it

uint32_t sc_report_position(void);
void sc_report_rewind(uint32_t position);  // takes back what was written since

// Move what runtimes wrote in `setup.log_folder` to REPORTS.
void sc_collect_own_log(void);     // in a child
void sc_collect_logs(bool ended);  // in the server; `ended` once their processes are gone
