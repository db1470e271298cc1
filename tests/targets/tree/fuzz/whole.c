#include "../lib/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return read_record(data, size); }
