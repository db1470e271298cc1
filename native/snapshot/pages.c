#include "snapshot/pages.h"

#include <sys/mman.h>

#define MAX_HOT 8192
#define MAX_COPIES 2048  // of hot pages that were not all zeroes
#define SLOTS (2 * MAX_HOT)
#define COOLING_RUNS 128  // that many comparisons of a page cost about as much as one fault

// A run that keeps faulting is filling fresh memory. It gets whole spans, which are dropped after.
#define FAULTS_BEFORE_SPANS 256
#define SPAN_PAGES 512
#define MAX_SPANS 4096
#define MAX_LIMITS 64

typedef uint64_t chunk __attribute__((vector_size(32), may_alias));
#define CHUNKS (SC_PAGE / sizeof(chunk))
#define GROUP 16  // chunks that are compared at once

struct page {
  uintptr_t address;
  chunk *copy;  // NULL for zeroes
  bool is_pinned, has_changed;
};

struct range {
  uintptr_t start, end;
  int protection;
  bool is_huge;  // of a span
};

static struct {
  chunk copies[MAX_COPIES][CHUNKS], *free_copies[MAX_COPIES];
  size_t copy_count, free_count, hot_count, span_count, limit_count, faults, runs;
  struct page hot[MAX_HOT];
  uint16_t slots[SLOTS];  // a hash table of indexes into `hot`, plus one
  struct range spans[MAX_SPANS], limits[MAX_LIMITS];
  uint64_t entries[SPAN_PAGES];  // of the pagemap
  int pagemap;
} *pages;

static bool protect(uintptr_t start, uintptr_t end, int protection) {
  return !SC_SYS(mprotect, start, end - start, protection);
}

static int closed(int protection) {
  return protection & PROT_WRITE ? (protection & ~PROT_WRITE) | PROT_READ : protection;
}

static bool is_zero(uintptr_t page) {
  for (const uint64_t *word = (uint64_t *)page; word < (uint64_t *)(page + SC_PAGE); word += 4) {
    if (word[0] | word[1] | word[2] | word[3]) return false;
  }
  return true;
}

// Writes only what differs, which leaves the rest clean in the cache. Returns whether any did.
__attribute__((target_clones("avx2", "default"))) static bool put_back(chunk *page,
                                                                       const chunk *copy) {
  static const chunk zeroes[GROUP];
  bool changed = false;
  for (size_t at = 0; at < CHUNKS; at += GROUP) {
    const chunk *old = copy ? copy + at : zeroes;
    chunk differs = {0};
    if (copy) {
#pragma GCC unroll 16
      for (size_t i = 0; i < GROUP; i++) differs |= page[at + i] ^ old[i];
    } else {
#pragma GCC unroll 16
      for (size_t i = 0; i < GROUP; i++) differs |= page[at + i];
    }
    if (!(differs[0] | differs[1] | differs[2] | differs[3])) continue;
#pragma GCC unroll 16
    for (size_t i = 0; i < GROUP; i++) ((volatile chunk *)page)[at + i] = old[i];
    changed = true;
  }
  return changed;
}

void sc_pages_wipe(uintptr_t start, uintptr_t end) {
  for (; start < end; start += SC_PAGE) put_back((chunk *)start, NULL);
}

static uint16_t *slot_of(uintptr_t page) {
  for (size_t at = page * 0x9e3779b97f4a7c15 >> 40;; at++) {
    uint16_t *slot = &pages->slots[at % SLOTS];
    if (!*slot || pages->hot[*slot - 1].address == page) return slot;
  }
}

static const struct range *latest_with(const struct range *ranges, size_t count, uintptr_t page) {
  while (count--) {
    if (ranges[count].start <= page && page < ranges[count].end) return &ranges[count];
  }
  return NULL;
}

static bool is_tracked(uintptr_t page) {
  return *slot_of(page) || latest_with(pages->spans, pages->span_count, page);
}

// As the program believes it to be.
static int protection_of(const struct sc_region *region, uintptr_t page) {
  const struct range *limit = latest_with(pages->limits, pages->limit_count, page);
  return limit ? limit->protection : region->protection;
}

static bool make_hot(uintptr_t page, bool is_pinned) {
  if (pages->hot_count == MAX_HOT) return false;
  chunk *copy = NULL;
  if (!is_zero(page)) {
    if (!pages->free_count && pages->copy_count == MAX_COPIES) return false;
    copy = pages->free_count ? pages->free_copies[--pages->free_count]
                             : pages->copies[pages->copy_count++];
    sc_copy(copy, (void *)page, SC_PAGE);
  }
  pages->hot[pages->hot_count++] = (struct page){page, copy, is_pinned, true};
  *slot_of(page) = (uint16_t)pages->hot_count;
  return true;
}

// Reads the entries of at most SPAN_PAGES anonymous pages, for `holds_data`.
static bool read_pagemap(uintptr_t start, uintptr_t end) {
  size_t size = (end - start) / SC_PAGE * sizeof *pages->entries;
  uintptr_t offset = start / SC_PAGE * sizeof *pages->entries;
  return SC_SYS(pread64, pages->pagemap, pages->entries, size, offset) == (long)size;
}

static bool holds_data(uintptr_t page, uintptr_t start) {
  bool is_present_or_swapped = pages->entries[(page - start) / SC_PAGE] >> 62;
  return is_present_or_swapped && !is_zero(page);
}

// Opens the empty pages around one.
static bool open_span(const struct sc_region *region, uintptr_t page) {
  if (region->inode || region->is_limited || pages->span_count == MAX_SPANS) return false;
  uintptr_t size = SPAN_PAGES * SC_PAGE, first = sc_max(page & ~(size - 1), region->start);
  uintptr_t low = first, high = sc_min(sc_round_up(page + 1, size), region->end);
  for (const struct range *span = pages->spans; span < pages->spans + pages->span_count; span++) {
    if (span->end <= page) low = sc_max(low, span->end);
    if (span->start > page) high = sc_min(high, span->start);
  }
  if (!read_pagemap(first, high) || holds_data(page, first)) return false;
  uintptr_t start = page, end = page + SC_PAGE;
  while (start > low && !*slot_of(start - SC_PAGE) && !holds_data(start - SC_PAGE, first)) {
    start -= SC_PAGE;
  }
  while (end < high && !*slot_of(end) && !holds_data(end, first)) end += SC_PAGE;
  // A run that comes straight from the span before will fill this one too.
  bool is_huge = page == start && end - start == size &&
                 latest_with(pages->spans, pages->span_count, page - SC_PAGE);
  pages->spans[pages->span_count++] = (struct range){start, end, region->protection, is_huge};
  if (!protect(start, end, region->protection)) return false;
  if (is_huge) {
    SC_SYS(madvise, start, size, MADV_HUGEPAGE);
    SC_SYS(madvise, start, size, MADV_POPULATE_WRITE);
  }
  return true;
}

static bool open_page(const struct sc_region *region, uintptr_t page) {
  if (!is_tracked(page)) {
    bool wants_span = ++pages->faults > FAULTS_BEFORE_SPANS || pages->hot_count > MAX_HOT / 2;
    if (wants_span && open_span(region, page)) return true;
    if (!make_hot(page, false)) return false;
  }
  return protect(page, page + SC_PAGE, protection_of(region, page));
}

bool sc_pages_take_fault(uintptr_t address) {
  const struct sc_region *region = sc_region_of(address);
  uintptr_t page = sc_page_of(address);
  return region->kind == SC_WRITABLE && protection_of(region, page) & PROT_WRITE &&
         open_page(region, page);
}

bool sc_pages_open(long address, size_t size) {
  uintptr_t page = sc_page_of((uintptr_t)address), end = (uintptr_t)address + size;
  while (address && size && page < end) {
    const struct sc_region *region = sc_region_of(page);
    for (; region->kind == SC_WRITABLE && page < sc_min(end, region->end); page += SC_PAGE) {
      bool is_open = !region->is_limited && is_tracked(page);
      if (!is_open && protection_of(region, page) & PROT_WRITE && !open_page(region, page)) {
        return false;
      }
    }
    page = region->end;
  }
  return true;
}

bool sc_pages_clear(struct sc_region *region, uintptr_t start, uintptr_t end) {
  if (region->inode || region->is_limited || end - start > 1ul << 32) return false;
  for (const struct range *span = pages->spans; span < pages->spans + pages->span_count; span++) {
    uintptr_t low = sc_max(start, span->start), high = sc_min(end, span->end);
    if (low < high && SC_SYS(madvise, low, high - low, MADV_DONTNEED)) return false;
  }
  for (uintptr_t stop; start < end; start = stop) {
    if (!read_pagemap(start, stop = sc_min(end, start + SPAN_PAGES * SC_PAGE))) return false;
    for (uintptr_t page = start; page < stop; page += SC_PAGE) {
      if (!holds_data(page, start)) continue;
      if (!*slot_of(page) &&
          !(make_hot(page, false) && protect(page, page + SC_PAGE, region->protection))) {
        return false;
      }
      sc_clear((void *)page, SC_PAGE);
    }
  }
  return true;
}

bool sc_pages_limit(struct sc_region *region, uintptr_t start, uintptr_t end, int protection) {
  if (pages->limit_count == MAX_LIMITS) return false;
  pages->limits[pages->limit_count++] = (struct range){start, end, protection, false};
  region->is_limited = true;
  return protect(start, end, closed(protection));
}

void sc_pages_prepare(int pagemap) {
  pages = sc_own_memory(sizeof *pages);
  pages->pagemap = pagemap;
}

bool sc_pages_pin(uintptr_t start, uintptr_t end) {
  for (uintptr_t page = sc_page_of(start); page < end; page += SC_PAGE) {
    if (!*slot_of(page) && !make_hot(page, true)) return false;
  }
  return true;
}

// Never closes a hot page, not for a moment: the kernel may be about to write to a pinned one.
static bool close_all_but_hot(const struct sc_region *region, uintptr_t start, uintptr_t end) {
  while (start < end) {
    uintptr_t next = end;
    for (const struct page *page = pages->hot; page < pages->hot + pages->hot_count; page++) {
      if (page->address >= start) next = sc_min(next, page->address);
    }
    if (!protect(start, next, closed(region->protection))) return false;
    if (region->is_limited && next < end && !protect(next, next + SC_PAGE, region->protection)) {
      return false;
    }
    start = next + SC_PAGE;
  }
  return true;
}

bool sc_pages_protect(void) {
  for (const struct sc_region *region = sc_region_of(0); region->end < UINTPTR_MAX; region++) {
    if (region->kind == SC_WRITABLE && !close_all_but_hot(region, region->start, region->end)) {
      return false;
    }
  }
  return true;
}

static bool lift_limits(void) {
  bool ok = true;
  const struct range *end = pages->limits + pages->limit_count;
  for (const struct range *limit = pages->limits; limit < end; limit++) {
    ok &= close_all_but_hot(sc_region_of(limit->start), limit->start, limit->end);
  }
  while (pages->limit_count) {
    struct sc_region *region = sc_region_of(pages->limits[--pages->limit_count].start);
    region->is_limited = region->has_hole = false;
  }
  return ok;
}

static bool drop(uintptr_t start, uintptr_t end, int protection) {
  return !SC_SYS(madvise, start, end - start, MADV_DONTNEED) &&
         protect(start, end, closed(protection));
}

// Closes the hot pages that no run has changed since the last call.
static bool cool(void) {
  bool ok = true;
  size_t count = pages->hot_count;
  pages->hot_count = 0;
  sc_clear(pages->slots, sizeof pages->slots);
  for (struct page *page = pages->hot; page < pages->hot + count; page++) {
    uintptr_t start = page->address, end = start + SC_PAGE;
    if (page->is_pinned || page->has_changed) {
      page->has_changed = false;
      pages->hot[pages->hot_count++] = *page;
      *slot_of(start) = (uint16_t)pages->hot_count;
      continue;
    }
    const struct sc_region *region = sc_region_of(start);
    if (page->copy) pages->free_copies[pages->free_count++] = page->copy;
    ok &= !page->copy && !region->inode ? drop(start, end, region->protection)
                                        : protect(start, end, closed(region->protection));
  }
  return ok;
}

bool sc_pages_restore(void) {
  if (!lift_limits()) return false;
  for (struct page *page = pages->hot; page < pages->hot + pages->hot_count; page++) {
    page->has_changed |= put_back((chunk *)page->address, page->copy);
  }
  while (pages->span_count) {
    const struct range *span = &pages->spans[--pages->span_count];
    if (span->is_huge) SC_SYS(madvise, span->start, span->end - span->start, MADV_NOHUGEPAGE);
    if (!drop(span->start, span->end, span->protection)) return false;
  }
  pages->faults = 0;
  return ++pages->runs % COOLING_RUNS || cool();
}
