// CHECK macros that stop in a temporary's destructor, and helpers that throw.
// CLEAN "a." "b." "c." "g."
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "harness.h"

class Note {
 public:
  Note(const char *file, int line, bool last) : last_(last) { text_ << file << ":" << line << " "; }
  ~Note() { Send(); }
  std::ostream &stream() { return text_; }

 private:
  void Send() {
    std::cerr << text_.str() << std::endl;
    if (last_) abort();
  }

  std::ostringstream text_;
  bool last_;
};

struct LastWords {
  ~LastWords() {
    fputc('\n', stderr);
    abort();
  }
  LastWords &operator<<(const char *words) { return fputs(words, stderr), *this; }
};

#define CHECK(condition) \
  if (!(condition)) Note(__FILE__, __LINE__, true).stream() << #condition
#define MUST(condition) \
  if (!(condition)) LastWords() << #condition

static void refuse(const std::string &text) { throw std::runtime_error("refused: " + text); }

static void want(bool fine, const char *text) {
  if (!fine) throw std::invalid_argument(text);
}

struct Guard {
  int open;
  ~Guard() {
    // BUG assertion-failure in Guard::~Guard: "g0" "G0"
    assert(open != '0');
  }
};

static void read_width(int width) {
  // BUG ABRT in read_width: "a0" "a0."
  CHECK(width != '0') << " no width";
  // BUG ABRT in read_width: "a9" "a9."
  CHECK(width != '9') << width;
}

static void read_height(int height) {
  // BUG ABRT in read_height: "b0" "b0."
  MUST(height != '0') << " no height";
}

static void read_depth(int depth) {
  // BUG uncaught-exception in read_depth: "c0" "c0."
  if (depth == '0') refuse("no depth");
  // BUG uncaught-exception in read_depth: "c9" "c9."
  want(depth != '9', "too deep");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'a') read_width(data[1]);
  if (data[0] == 'b') read_height(data[1]);
  if (data[0] == 'c') read_depth(data[1]);
  if (data[0] == 'g') Guard{data[1]};
  if (data[0] == 'G') Guard{data[1]};
  return 0;
}
