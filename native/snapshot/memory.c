#include "snapshot/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "snapshot/pages.h"

// These two stay resident between runs. What a run needs beyond them, it faults in as a fork does.
#define HEAP_ROOM (2ul << 20)
#define HOT_STACK (64ul << 10)

static struct {
  uintptr_t first_break, present_break, room_start, room_end;
  uintptr_t cold_stack_start, cold_stack_end;
  size_t used_count;
  struct sc_region *used[SC_MAX_REGIONS];
} *memory;

static bool is_free(const struct sc_region *region) {
  return region->kind == SC_GAP || region->kind == SC_RESERVE;
}

// Notes that the run uses a range, if that holds nothing of the snapshot's.
static bool claim(uintptr_t start, size_t size) {
  uintptr_t end = start + sc_round_up(size, SC_PAGE);
  if (end < start || end > 1ul << 47) return false;
  for (struct sc_region *region = sc_region_of(start); region->start < end; region++) {
    if (!is_free(region)) return false;
    uintptr_t low = sc_max(start, region->start), high = sc_min(end, region->end);
    if (low == high) continue;
    if (!region->used_end) memory->used[memory->used_count++] = region, region->used_start = low;
    region->used_start = sc_min(region->used_start, low);
    region->used_end = sc_max(region->used_end, high);
  }
  return true;
}

static long pass_and_claim(const struct sc_call *call, long size) {
  long start = sc_pass(call);
  if (sc_failed(start) || claim((uintptr_t)start, (size_t)size)) return start;
  SC_SYS(munmap, start, size);
  return SC_REFUSED(SC_FOR_MEMORY);
}

// Does what a call asks for a part of the snapshot. Returns false if that could not be undone.
static bool change(const struct sc_call *call, struct sc_region *region, uintptr_t start,
                   uintptr_t end) {
  bool is_writable = region->kind == SC_WRITABLE;
  int value = (int)call->arg[2];
  if (!is_writable && region->kind != SC_READ_ONLY) return false;
  if (call->number == SYS_munmap) {
    return sc_pages_limit(region, start, end, PROT_NONE) && (region->has_hole = true);
  }
  if (region->has_hole) return false;
  if (call->number == SYS_mprotect) {
    int possible = PROT_READ | PROT_EXEC | (is_writable ? PROT_WRITE : 0);
    return !(value & ~possible) && sc_pages_limit(region, start, end, value);
  }
  bool clears = value == MADV_DONTNEED || value == MADV_FREE;
  if (call->number == SYS_mmap) {  // which is how the sanitizers clear a large part of their shadow
    int plain = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    clears = value == region->protection && ((int)call->arg[3] & ~MAP_NORESERVE) == plain;
  }
  return clears && is_writable && sc_pages_clear(region, start, end);
}

// mmap at a fixed place, munmap, mprotect and madvise.
static long on_range(const struct sc_call *call) {
  uintptr_t start = (uintptr_t)call->arg[0], size = sc_round_up((size_t)call->arg[1], SC_PAGE);
  if (start % SC_PAGE || !size || claim(start, size)) return sc_pass(call);
  uintptr_t end = start + size;
  if (end < start || end > 1ul << 47) return SC_REFUSED(SC_FOR_MEMORY);
  for (struct sc_region *region = sc_region_of(start); region->start < end; region++) {
    if (!change(call, region, sc_max(start, region->start), sc_min(end, region->end))) {
      return SC_REFUSED(SC_FOR_MEMORY);
    }
  }
  return call->number == SYS_mmap ? (long)start : 0;
}

static bool is_only_a_hint(const struct sc_call *call) {
  int advice = (int)call->arg[2];
  uintptr_t start = (uintptr_t)call->arg[0];
  return !(start % SC_PAGE) && !is_free(sc_region_of(start)) &&
         ((advice >= MADV_NORMAL && advice <= MADV_WILLNEED) ||
          (advice >= MADV_MERGEABLE && advice <= MADV_DODUMP));
}

static long remap(const struct sc_call *call) {
  const long *arg = call->arg;
  if (!claim((uintptr_t)arg[0], sc_max((size_t)arg[1], 1)) ||
      (arg[3] & MREMAP_FIXED && !claim((uintptr_t)arg[4], (size_t)arg[2]))) {
    return SC_REFUSED(SC_FOR_MEMORY);
  }
  return pass_and_claim(call, arg[2]);
}

// The real break is at the end of the room or above. What lies beyond the program's is protected.
static long move_break(uintptr_t wanted) {
  uintptr_t present = memory->present_break, room_end = memory->room_end;
  if (!wanted || wanted > 1ul << 47) return (long)present;
  if (sc_round_up(wanted, SC_PAGE) < memory->room_start) return SC_REFUSED(SC_FOR_MEMORY);
  long real = (long)sc_max(wanted, room_end);
  if (sc_max(wanted, present) > room_end && SC_SYS(brk, real) != real) return (long)present;

  uintptr_t from = sc_min(sc_round_up(present, SC_PAGE), room_end);
  uintptr_t to = sc_min(sc_round_up(wanted, SC_PAGE), room_end);
  sc_pages_wipe(to, from);
  if ((to < from && SC_SYS(mprotect, to, from - to, PROT_NONE)) ||
      (to > from && SC_SYS(mprotect, from, to - from, PROT_READ | PROT_WRITE))) {
    return SC_REFUSED(SC_FOR_MEMORY);
  }
  return (long)(memory->present_break = wanted);
}

static long answer(const struct sc_call *call) {
  switch (call->number) {
    case SYS_mmap:
      if (call->arg[3] & (MAP_GROWSDOWN | MAP_HUGETLB)) return SC_REFUSED(SC_FOR_MEMORY);
      return call->arg[3] & MAP_FIXED ? on_range(call) : pass_and_claim(call, call->arg[1]);
    case SYS_madvise:
      return is_only_a_hint(call) ? 0 : on_range(call);
    case SYS_munmap:
    case SYS_mprotect:
      return on_range(call);
    case SYS_mremap:
      return remap(call);
    case SYS_brk:
      return move_break((uintptr_t)call->arg[0]);
    case SYS_msync:
      return sc_pass(call);
    default:
      return SC_NOT_MINE;
  }
}

static bool has_limit(int resource) {
  struct rlimit limit = {0};
  SC_SYS(getrlimit, resource, &limit);
  return limit.rlim_cur != RLIM_INFINITY;
}

// The engine's memory counts against a limit too, so a fork may get what a run cannot.
long sc_memory_call(const struct sc_call *call) {
  long result = answer(call);
  bool is_short = call->number == SYS_brk ? result > 0 && result < call->arg[0] : result == -ENOMEM;
  if (is_short && (has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA)))
    return SC_REFUSED(SC_FOR_MEMORY);
  return result;
}

bool sc_memory_prepare(void) {
  memory = sc_own_memory(sizeof *memory);
  memory->first_break = memory->present_break = (uintptr_t)SC_SYS(brk, 0);
  memory->room_start = sc_round_up(memory->first_break, SC_PAGE);
  memory->room_end = memory->room_start + HEAP_ROOM;
  return SC_SYS(brk, memory->room_end) == (long)memory->room_end &&
         !SC_SYS(mprotect, memory->room_start, HEAP_ROOM, PROT_NONE);
}

// The stack is not protected, as the kernel writes signals' frames there.
bool sc_memory_take(uintptr_t stack_place) {
  struct sc_region *stack = sc_region_of(stack_place);
  if (stack->kind != SC_STACK || stack[-1].kind != SC_GAP) return false;
  sc_region_of(memory->room_start)->kind = SC_HEAP_ROOM;
  memory->cold_stack_start = stack[-1].start;
  memory->cold_stack_end = sc_page_of(stack_place) - HOT_STACK;
  return sc_pages_pin(memory->cold_stack_end, stack->end);
}

static bool release(struct sc_region *region) {
  uintptr_t start = region->used_start, size = region->used_end - start;
  region->used_end = 0;
  if (region->kind == SC_GAP) return !SC_SYS(munmap, start, size);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
  return !sc_failed(SC_SYS(mmap, start, size, PROT_NONE, flags, -1, 0));
}

bool sc_memory_restore(void) {
  bool ok = move_break(memory->first_break) == (long)memory->first_break;
  while (memory->used_count) ok &= release(memory->used[--memory->used_count]);
  // This reports the part that is not mapped, and drops the rest all the same.
  uintptr_t start = memory->cold_stack_start;
  SC_SYS(madvise, start, memory->cold_stack_end - start, MADV_DONTNEED);
  return ok && sc_pages_restore();
}
