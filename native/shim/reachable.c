#include "shim/reachable.h"

#include <sys/mman.h>

#include "shim/runtime.h"

#define MAX_BLOCKS 4096
#define SLOTS (2 * MAX_BLOCKS)
#define MAX_PLACES 1023
#define PLACE_BYTES 512u
#define LINK_MAP_BYTES 1024  // libc's is longer than the part that it declares

// On the stack, as the runtime would take any other place for a root.
struct walk {
  uintptr_t skip_start, skip_size;  // the executable, to which most pointers go
  size_t missing_bytes, count, scanned;
  bool is_quick;
  uintptr_t blocks[MAX_BLOCKS];  // inverted, so that they are no pointers
  uint16_t slots[SLOTS];         // a hash table of indexes into `blocks`, plus one
};

// The parts of the modules' data that have held a pointer to a block, in any run. They are few.
static struct {
  size_t count;
  uintptr_t starts[MAX_PLACES];
} *places;

// Returns whether it points to a block that had not been reached.
static bool follow(struct walk *walk, const uintptr_t *place) {
  const void *pointer = (void *)*place;
  // Older runtimes can only tell a pointer to a block's start.
  const void *block = sc_runtime.block_of ? sc_runtime.block_of(pointer) : pointer;
  if (!block || !sc_runtime.owns(block) || sc_runtime.is_poisoned(place)) return false;
  size_t size = sc_runtime.size_of(block), at = (uintptr_t)block * 0x9e3779b97f4a7c15 >> 40;
  if (*place - (uintptr_t)block >= size || walk->count == MAX_BLOCKS) return false;
  for (; walk->slots[at % SLOTS]; at++) {
    if (walk->blocks[walk->slots[at % SLOTS] - 1] == ~(uintptr_t)block) return false;
  }
  walk->blocks[walk->count++] = ~(uintptr_t)block;
  walk->slots[at % SLOTS] = (uint16_t)walk->count;
  walk->missing_bytes -= size;
  return true;
}

static bool scan(struct walk *walk, uintptr_t start, uintptr_t end) {
  const uintptr_t *word = (uintptr_t *)sc_round_up(start, sizeof *word);
  uintptr_t skip_start = walk->skip_start, skip_size = walk->skip_size;
  bool found = false;
  for (; (uintptr_t)(word + 1) <= end; word++) {
    bool is_high = (*word >> 44) - 1 < 7;  // as every heap is
    if (SC_UNLIKELY(is_high & (*word - skip_start >= skip_size))) found |= follow(walk, word);
  }
  return found;
}

static void scan_data(struct walk *walk, uintptr_t start, uintptr_t end) {
  for (size_t i = 0; walk->is_quick && i < sc_min(places->count, MAX_PLACES); i++) {
    uintptr_t place = places->starts[i];
    if (place >= start && place < end) scan(walk, place, sc_min(place + PLACE_BYTES, end));
  }
  for (uintptr_t place = start & ~7ul; !walk->is_quick && place < end; place += PLACE_BYTES) {
    if (scan(walk, sc_max(place, start), sc_min(place + PLACE_BYTES, end)) &&
        places->count < MAX_PLACES) {
      places->starts[places->count++] = sc_max(place, start);
    }
  }
}

static int scan_module(struct dl_phdr_info *module, size_t size, void *data) {
  (void)size;
  struct walk *walk = data;
  const ElfW(Phdr) *first = module->dlpi_phdr, *end = first + module->dlpi_phnum;
  for (const ElfW(Phdr) *segment = first; !*module->dlpi_name && segment < end; segment++) {
    walk->skip_start = module->dlpi_addr;
    walk->skip_size = sc_max(walk->skip_size, segment->p_vaddr + segment->p_memsz);
  }
  for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
    uintptr_t start = module->dlpi_addr + segment->p_vaddr, tls = (uintptr_t)module->dlpi_tls_data;
    if (segment->p_type == PT_TLS && tls) scan(walk, tls, tls + segment->p_memsz);
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
      scan_data(walk, start, start + segment->p_memsz);
    }
  }
  return 0;
}

static bool reaches_all(struct walk *walk, sc_module_lister *list, bool is_quick) {
  walk->is_quick = is_quick;
  list(scan_module, walk);
  // LeakSanitizer forgives whatever the loader allocates.
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next) {
    scan(walk, (uintptr_t)module, (uintptr_t)module + LINK_MAP_BYTES);
  }
  while (walk->scanned < walk->count && walk->missing_bytes) {
    uintptr_t block = ~walk->blocks[walk->scanned++];
    scan(walk, block, block + sc_runtime.size_of((void *)block));
  }
  return !walk->missing_bytes;
}

void sc_prepare_walks(void) {
  if (!sc_runtime.allocated || !sc_runtime.owns || !sc_runtime.size_of || !sc_runtime.is_poisoned) {
    return;
  }
  places = mmap(NULL, sizeof *places, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (places == MAP_FAILED) places = NULL;
}

bool sc_is_all_reachable(sc_module_lister *list) {
  if (!places) return false;
  struct walk walk;
  walk.skip_start = walk.skip_size = walk.count = walk.scanned = 0;
  walk.missing_bytes = sc_runtime.allocated();
  for (size_t i = 0; i < SLOTS; i++) walk.slots[i] = 0;
  return reaches_all(&walk, list, true) || reaches_all(&walk, list, false);
}
