#include <stddef.h>
#include <stdint.h>

int read_record(const uint8_t *data, size_t size);
