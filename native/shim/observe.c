#include "shim/observe.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/state.h"

#if defined(__x86_64__)
typedef uint8_t instruction;
#define TRAP 0xcc
#define PAST_TRAP 1  // where the handler finds the program counter
#else
typedef uint32_t instruction;
#define TRAP 0xd4200000
#define PAST_TRAP 0
#endif

static uint32_t reached;
static int input = -1, opens = -1;

// Every way to read a file sets its access time, mmap too.
void sc_watch_input(void) {
  const char *path = sc_shim.setup.input_path;
  input = *path ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)
                : sc_shim.standard_input;
  futimens(input, (struct timespec[]){{0}, {.tv_nsec = UTIME_OMIT}});
  opens = *path ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
  inotify_add_watch(opens, path, IN_OPEN);
}

static bool is_accessed(void) {
  struct stat about;
  return fstat(input, &about) || about.st_atime;
}

bool sc_input_was_read(void) {
  char bytes[sizeof(struct inotify_event)];
  bool was_read = is_accessed();
  if (!was_read) {
    syscall(SYS_pread64, input, bytes, 1, 0);
    // This file system keeps no access times, so to have opened it must do.
    if (!is_accessed()) was_read = opens < 0 || syscall(SYS_read, opens, bytes, sizeof bytes) > 0;
  }
  if (input != sc_shim.standard_input) syscall(SYS_close, input);
  syscall(SYS_close, opens);
  return was_read;
}

static size_t breakpoint_count(void) { return sc_min(sc_shim.request.breakpoints, SC_BREAKPOINTS); }

static struct sc_breakpoint *breakpoints(void) {
  return (struct sc_breakpoint *)((uint8_t *)(sc_shim.shared + 1) + SC_BREAKPOINTS_AT);
}

static void put(uintptr_t address, instruction code) {
  *(volatile instruction *)address = code;
  __builtin___clear_cache((char *)address, (char *)address + sizeof code);
}

void sc_plant_breakpoints(void) {
  uintptr_t page_size = (uintptr_t)getpagesize(), writable = 0;
  for (size_t i = 0; i < breakpoint_count(); i++) {
    struct sc_breakpoint *point = &breakpoints()[i];
    uintptr_t page = point->address & ~(page_size - 1);
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (page != writable && syscall(SYS_mprotect, page, page_size, all)) continue;
    writable = page;
    point->replaced = *(instruction *)point->address;
    if (point->replaced != TRAP) put(point->address, TRAP);
  }
}

uint32_t sc_breakpoints_reached(void) { return reached; }

bool sc_pass_breakpoint(ucontext_t *context) {
  uintptr_t address = (uintptr_t)context->uc_mcontext.SC_PC - PAST_TRAP;
  for (size_t low = 0, high = breakpoint_count(); low < high;) {
    size_t middle = (low + high) / 2;
    struct sc_breakpoint *point = &breakpoints()[middle];
    if (point->address < address) {
      low = middle + 1;
    } else if (point->address > address) {
      high = middle;
    } else {
      if (point->replaced == TRAP) return false;
      reached += !point->reached;
      point->reached = true;
      put(address, (instruction)point->replaced);
      context->uc_mcontext.SC_PC -= PAST_TRAP;
      return true;
    }
  }
  return false;
}
