// Makes a leak check, as cheaply as can be.
#pragma once

#include <stdbool.h>

bool sc_report_leaks(void);  // returns whether there were any
