// The part of DataFlowSanitizer's interface that is used here. A label has one bit for each source.
#pragma once

#include "trace/record.h"

typedef uint8_t label;

void dfsan_set_label(label bits, const void *start, size_t size);
label dfsan_read_label(const void *start, size_t size);
