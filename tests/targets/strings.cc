// Uses the C++ library rightly, but for the input "U", which reads a value that was never written.
#include <cstdint>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

static volatile int sink;

__attribute__((noinline)) static void lawful(const std::string &text) {
  std::map<std::string, int> counts;
  std::istringstream words("one two one " + text);
  for (std::string word; words >> word;) counts[word]++;
  try {
    sink = std::stoi(text);
  } catch (const std::logic_error &error) {
    sink = counts.begin()->second + error.what()[0];
  }
}

__attribute__((noinline)) static void unwritten(size_t size) {
  std::unique_ptr<volatile int[]> values(new int[size + 1]);
  if (values[size] == 7) sink = 1;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size && data[0] == 'U') unwritten(size);
  if (size && data[0] == 'L') lawful(std::string(data, data + size));
  return 0;
}
