// Two tables, each with a check that is off.
// CLEAN "m\x0b" "d\x06"
#include "harness.h"

int month_days[12] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
int visits[7];

static int days_in(unsigned month) {
  if (month > 13) return 0;
  // BUG global-buffer-overflow in days_in: "m\x0c" "m\x0d"
  return month_days[month];
}

static void visit(unsigned weekday) {
  // BUG global-buffer-overflow in visit: "d\x07" "d\x0f" "d\x17"
  visits[weekday & 7]++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  if (data[0] == 'm') printf("%d\n", days_in(data[1]));
  if (data[0] == 'd') visit(data[1]);
  return 0;
}
