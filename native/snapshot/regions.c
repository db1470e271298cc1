#include "snapshot/regions.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct {
  size_t count;
  struct sc_region all[SC_MAX_REGIONS];
  char text[32 << 10];
} *regions;

static void add_gap_up_to(uintptr_t end) {
  uintptr_t start = regions->count ? regions->all[regions->count - 1].end : 0;
  if (start < end) regions->all[regions->count++] = (struct sc_region){.start = start, .end = end};
}

// START-END rwxp OFFSET MAJOR:MINOR INODE NAME
static void add_mapping(const char *line) {
  struct sc_region region = {.start = sc_read_number(&line, 16)};
  line++;
  region.end = sc_read_number(&line, 16);
  const char *modes = line + 1;
  region.protection = (modes[0] == 'r' ? PROT_READ : 0) | (modes[1] == 'w' ? PROT_WRITE : 0) |
                      (modes[2] == 'x' ? PROT_EXEC : 0);
  line = modes + 4;
  for (int field = 0; field < 3; field++) sc_read_number(&line, 16), line++;
  region.inode = sc_read_number(&line, 10);
  while (*line == ' ') line++;
  region.is_vdso = sc_after(line, "[vdso]");

  region.kind = modes[3] == 's'                       ? SC_SHARED
                : sc_after(line, "[stack]")           ? SC_STACK
                : region.protection & PROT_WRITE      ? SC_WRITABLE
                : !region.protection && !region.inode ? SC_RESERVE
                                                      : SC_READ_ONLY;
  add_gap_up_to(region.start);
  regions->all[regions->count++] = region;
}

static bool add_line(const char *line) {
  if (regions->count + 3 > SC_MAX_REGIONS) return false;
  const char *size = sc_after(line, "Anonymous:");
  if (!size) size = sc_after(line, "Swap:");
  if (size && sc_read_number(&size, 10)) {
    struct sc_region *last = &regions->all[regions->count - 1];
    if (last->kind == SC_RESERVE) last->kind = SC_READ_ONLY;
  }
  if (*line < 'A' || *line > 'Z') add_mapping(line);
  return true;
}

bool sc_regions_read(void) {
  regions = sc_own_memory(sizeof *regions);
  char *text = regions->text;
  long fd = SC_SYS(open, "/proc/self/smaps", O_RDONLY), got = 0;
  bool fits = true;
  for (size_t size = 0; (got = SC_SYS(read, fd, text + size, sizeof regions->text - size)) > 0;) {
    const char *line = text, *end = text + size + got;
    for (const char *at = line; at < end; at++) {
      if (*at != '\n') continue;
      fits = fits && add_line(line);
      line = at + 1;
    }
    sc_copy(text, line, size = (size_t)(end - line));
  }
  SC_SYS(close, fd);
  add_gap_up_to(UINTPTR_MAX);
  return fits && !got;
}

struct sc_region *sc_region_of(uintptr_t address) {
  size_t low = 0;
  for (size_t count = regions->count; count > 1; count -= count / 2) {
    if (regions->all[low + count / 2].start <= address) low += count / 2;
  }
  return &regions->all[low];
}

bool sc_regions_add_pads(uintptr_t page) {
  struct sc_region *gap = sc_region_of(page);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  // The gap below the stack is the stack's to grow into.
  if (gap->kind != SC_GAP || gap[1].kind == SC_STACK || regions->count + 2 > SC_MAX_REGIONS ||
      SC_SYS(mmap, page, SC_PAGE, PROT_READ | PROT_EXEC, flags, -1, 0) != (long)page) {
    return false;
  }
  for (struct sc_region *moved = regions->all + regions->count; moved-- > gap;) moved[2] = *moved;
  regions->count += 2;
  gap[1] = (struct sc_region){.start = page, .end = page + SC_PAGE, .kind = SC_PADS};
  gap[0].end = gap[1].start, gap[2].start = gap[1].end;
  return true;
}
