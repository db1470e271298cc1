// Functions that work, though they are named like abort helpers or never return.
// CLEAN "p.." "c.." "v.." "l.."
#include "harness.h"

struct parser {
  int errors;
  int position;
};

int total;

static void parse_error(struct parser *parser, const char *message) {
  fprintf(stderr, "%s\n", message);
  parser->position += 2;
  // BUG assertion-failure in parse_error: "p9." "P9."
  assert(++parser->errors != '9' + 1);
}

static void check(int length) {
  total = length * 3;
  // BUG assertion-failure in check: "c0." "C0."
  assert(total != '0' * 3);
}

static void verify(const char *word, int kind) {
  if (word[0] == '0' && word[1] != kind) {
    fprintf(stderr, "bad word of kind %d\n", kind);
    // BUG ABRT in verify: "v0." "V0."
    abort();
  }
}

static void limit(int count) {
  // BUG ABRT in limit: "l0." "L0."
  if (count == '0') abort();
}

__attribute__((noreturn)) static void run(const uint8_t *data) {
  // BUG ABRT in run: "r0." "R0."
  if (data[0] == '0') abort();
  printf("%d\n", data[1]);
  exit(0);
}

__attribute__((noreturn)) static void serve(const char *events) {
  for (int i = 0;; i ^= 1) {
    // BUG ABRT in serve: "s.q" "Sq."
    if (events[i] == 'q') abort();
    printf("%c\n", events[i]);
  }
}

static void sum_up(const char *digits, size_t size) {
  int sum = 0;
  for (size_t i = 0; i < size; i++) sum += digits[i];
  printf("%d\n", sum);
  // BUG ABRT in sum_up: "u12" "U34"
  abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3) return 0;
  char copy[2] = {data[1], data[2]};
  struct parser parser = {data[1], 0};
  if (data[0] == 'p') parse_error(&parser, "small");
  if (data[0] == 'P') parse_error(&parser, "capital");
  if (data[0] == 'c') check(data[1]);
  if (data[0] == 'C') check(data[1]);
  if (data[0] == 'v') verify(copy, 1);
  if (data[0] == 'V') verify((const char *)data + 1, 2);
  if (data[0] == 'l') limit(data[1]);
  if (data[0] == 'L') limit(data[1]);
  if (data[0] == 'r') run(data + 1);
  if (data[0] == 'R') run(data + 1);
  if (data[0] == 's') serve(copy);
  if (data[0] == 'S') serve((const char *)data + 1);
  if (data[0] == 'u') sum_up(copy, 2);
  if (data[0] == 'U') sum_up((const char *)data + 1, size - 1);
  return 0;
}
