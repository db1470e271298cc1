// Exceptions that nobody catches: ours, through a helper, and the library's.
// CLEAN "m!" "s\x01" "i\x01"
#include <array>
#include <stdexcept>

#include "harness.h"

[[noreturn]] static void throw_format_error(const char *why) { throw std::runtime_error(why); }

static void read_magic(uint8_t magic) {
  // BUG uncaught-exception in read_magic: "m?" "m0"
  if (magic != '!') throw_format_error("bad magic");
}

static void read_size(uint8_t size) {
  // BUG uncaught-exception in read_size: "s\x00" "s\x00."
  if (size == 0) throw_format_error("empty");
  // BUG uncaught-exception in read_size: "s\x80" "s\xff"
  if (size > 127) throw size;
}

static int look_up(uint8_t index) {
  static const std::array<int, 3> values = {1, 2, 3};
  // BUG uncaught-exception in look_up: "i\x03" "i\xff"
  return values.at(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'm') read_magic(data[1]);
  if (data[0] == 's') read_size(data[1]);
  if (data[0] == 'i') printf("%d\n", look_up(data[1]));
  return 0;
}
