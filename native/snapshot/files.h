// The calls that name a file, and the working directory.
//
// What a run writes stays on disk, as a fork's does. But any run may yet be refused, and a fork
// must then be able to do it over. So a run may make files, replace or remove those that it has not
// read, and append to logs. Other changes are refused, and a refused run's new files are removed.
#pragma once

#include "snapshot/kernel.h"

void sc_files_prepare(void);
long sc_files_call(const struct sc_call *call);
// Whether the run leaves a new file with the pid in its name. No later fork would meet that.
bool sc_files_name_pid(void);
bool sc_files_restore(bool undo);
