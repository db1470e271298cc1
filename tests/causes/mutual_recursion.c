// A parser without a limit on nesting. Each mix of brackets takes another cycle through it.
// CLEAN "[{[1]}]"
#include "harness.h"

static const uint8_t *at, *end;
static int parse_value(void);

static int parse_array(void) {
  int items = 0;
  while (at < end && *at != ']') items += parse_value();
  at += at < end;
  return items;
}

static int parse_object(void) {
  char key[64];
  snprintf(key, sizeof key, "%td", end - at);
  int members = parse_value();
  at += at < end;
  return members + (key[0] == '0');
}

static int parse_value(void) {
  if (at == end) return 0;
  uint8_t first = *at++;
  // BUG stack-overflow in parse_array|parse_object|parse_value, anywhere: "["*900000 "{"*900000 "[{"*450000 "[[[[[[[[[{"*90000
  return 1 + (first == '[' ? parse_array() : first == '{' ? parse_object() : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  at = data, end = data + size;
  printf("%d\n", parse_value());
  return 0;
}
