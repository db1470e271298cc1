// libc's input, output and formatting functions.
#include <stdarg.h>
#include <stdio.h>

#include "light/checks.h"
#include "light/intercept.h"

// A buffer that a call is about to fill. One that is smaller than the caller claims does no harm
// until it overflows, but that would destroy tokens, or the stack. So the call is offered one byte
// too many, and is checked by what it wrote.
struct buffer {
  struct sc_access access;
  struct sc_hit hit;
  size_t size;  // to offer
};

static struct buffer measure(struct sc_access access) {
  size_t size = sc_min(access.size, 1u << 30);
  struct sc_hit hit = {0};
  if (size && access.start) hit = sc_light.backend.first_bad(access.start, size);
  return (struct buffer){access, hit, hit.address ? hit.address - access.start + 1 : access.size};
}

#define BUFFER(name, start, size) measure(ACCESS(name, start, size, true))

static ssize_t check_written(struct buffer buffer, ssize_t written) {
  buffer.access.size = (size_t)written;
  if (written > 0 && buffer.hit.address && buffer.access.size >= buffer.size) {
    sc_report_access(buffer.access, buffer.hit);
  }
  return written;
}

INTERCEPT(ssize_t, read, int fd, void *to, size_t size) {
  struct buffer buffer = BUFFER(read, to, size);
  return check_written(buffer, REAL(read)(fd, to, buffer.size));
}

#define READS_AT(name)                                                     \
  INTERCEPT(ssize_t, name, int fd, void *to, size_t size, off_t offset) {  \
    struct buffer buffer = BUFFER(name, to, size);                         \
    return check_written(buffer, REAL(name)(fd, to, buffer.size, offset)); \
  }

READS_AT(pread)
READS_AT(pread64)

INTERCEPT(size_t, fread, void *to, size_t size, size_t count, FILE *file) {
  struct buffer buffer = BUFFER(fread, to, size * count);
  if (!buffer.hit.address) return REAL(fread)(to, size, count, file);
  return (size_t)check_written(buffer, (ssize_t)REAL(fread)(to, 1, buffer.size, file)) / size;
}

INTERCEPT(char *, fgets, char *to, int size, FILE *file) {
  struct buffer buffer = BUFFER(fgets, to, size > 0 ? (size_t)size : 0);
  char *line = REAL(fgets)(to, (int)buffer.size, file);
  if (line) check_written(buffer, (ssize_t)REAL(strlen)(line) + 1);
  return line;
}

INTERCEPT(ssize_t, write, int fd, const void *from, size_t size) {
  READS(write, from, size);
  return REAL(write)(fd, from, size);
}

INTERCEPT(size_t, fwrite, const void *from, size_t size, size_t count, FILE *file) {
  READS(fwrite, from, size * count);
  return REAL(fwrite)(from, size, count, file);
}

INTERCEPT(int, puts, const char *text) {
  READS(puts, text, REAL(strlen)(text) + 1);
  return REAL(puts)(text);
}

INTERCEPT(int, fputs, const char *text, FILE *file) {
  READS(fputs, text, REAL(strlen)(text) + 1);
  return REAL(fputs)(text, file);
}

static bool is_among(char letter, const char *letters) {
  while (*letters && *letters != letter) letters++;
  return *letters;
}

static long take_number(const char **at, va_list *arguments) {
  if (**at == '*') return (*at)++, va_arg(*arguments, int);
  long number = 0;
  while (**at >= '0' && **at <= '9') number = (number * 10 + *(*at)++ - '0') & INT32_MAX;
  return number;
}

static void check_string(const char *text, size_t limit, const char *call, uintptr_t caller) {
  if (!text) return;
  sc_check((struct sc_access){(uintptr_t)text, string_size(text, limit), false, call, caller});
}

// Checks the format, and its %s arguments up to the first conversion that is not understood.
static void check_format(const char *at, va_list given, const char *call, uintptr_t caller) {
  check_string(at, PTRDIFF_MAX, call, caller);
  va_list arguments;
  va_copy(arguments, given);
  while (at && *at) {
    if (*at++ != '%') continue;
    while (is_among(*at, "-+ #0'")) at++;
    take_number(&at, &arguments);
    long precision = *at == '.' ? (at++, take_number(&at, &arguments)) : -1;
    char length = 0;
    while (is_among(*at, "hlLqjzt")) length = *at++;
    if (*at == 's' && !length) {
      size_t limit = precision < 0 ? PTRDIFF_MAX : (size_t)precision;
      check_string(va_arg(arguments, const char *), limit, call, caller);
    } else if (is_among(*at, "diouxXcpns")) {
      (void)va_arg(arguments, long);
    } else if (is_among(*at, "aAeEfFgG")) {
      length == 'L' ? (void)va_arg(arguments, long double) : (void)va_arg(arguments, double);
    } else if (*at != '%' && *at != 'm') {
      break;
    }
    at++;
  }
  va_end(arguments);
}

DECLARE_REAL(vfprintf)
DECLARE_REAL(vsnprintf)
DECLARE_REAL(vsprintf)

static int print_to(FILE *file, const char *format, va_list arguments, uintptr_t caller) {
  check_format(format, arguments, "printf", caller);
  return REAL(vfprintf)(file, format, arguments);
}

// Formats into a buffer of its own first, to learn the length and check it in advance.
static int print_into(char *to, size_t size, const char *format, va_list arguments,
                      uintptr_t caller) {
  check_format(format, arguments, "sprintf", caller);
  char brief[256];
  va_list again;
  va_copy(again, arguments);
  int length = REAL(vsnprintf)(brief, sizeof brief, format, again);
  va_end(again);
  size_t used = length < 0 ? 0 : sc_min((size_t)length + 1, size);
  sc_check((struct sc_access){(uintptr_t)to, used, true, "sprintf", caller});
  if (used > sizeof brief) {
    return size == SIZE_MAX ? REAL(vsprintf)(to, format, arguments)
                            : REAL(vsnprintf)(to, size, format, arguments);
  }
  if (used) ((char *)REAL(memcpy)(to, brief, used))[used - 1] = 0;
  return length;
}

INTERCEPT(int, vfprintf, FILE *file, const char *format, va_list arguments) {
  return print_to(file, format, arguments, SC_CALLER);
}

INTERCEPT(int, vsnprintf, char *to, size_t size, const char *format, va_list arguments) {
  return print_into(to, size, format, arguments, SC_CALLER);
}

INTERCEPT(int, vsprintf, char *to, const char *format, va_list arguments) {
  return print_into(to, SIZE_MAX, format, arguments, SC_CALLER);
}

REPLACE(int, vprintf, const char *format, va_list arguments) {
  return print_to(stdout, format, arguments, SC_CALLER);
}

#define WITH_ARGUMENTS(print, ...)                               \
  va_list arguments;                                             \
  va_start(arguments, format);                                   \
  int length = print(__VA_ARGS__, format, arguments, SC_CALLER); \
  va_end(arguments);                                             \
  return length

REPLACE(int, printf, const char *format, ...) { WITH_ARGUMENTS(print_to, stdout); }
REPLACE(int, fprintf, FILE *file, const char *format, ...) { WITH_ARGUMENTS(print_to, file); }
REPLACE(int, sprintf, char *to, const char *format, ...) {
  WITH_ARGUMENTS(print_into, to, SIZE_MAX);
}

REPLACE(int, snprintf, char *to, size_t size, const char *format, ...) {
  WITH_ARGUMENTS(print_into, to, size);
}
