// Answers a run's system call: makes it, does as if, or refuses it. What is not known is refused.
#pragma once

#include "snapshot/kernel.h"

bool sc_needs_context(long number);
long sc_answer(const struct sc_call *call);
