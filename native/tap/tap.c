#include "tap/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CAPACITY (16u << 20)
#define SMALL_CAPACITY (2u << 20)  // for a cramped /dev/shm, such as a container's
#define UPKEEP_MS 1000

struct publication {
  uint64_t input_hash;
  uint32_t rank, epoch;
};

struct sc_tap {
  struct sc_producer producer;
  struct sc_pattern pattern;
  bool pattern_valid, complained;
  uint64_t upkeep_due_ms;
  uint64_t random;
  struct publication last;  // to this ring
  uint64_t capacity;
  struct sc_dial first_dial;
  struct sc_origin origin;
  char campaign[65];
};

static bool is(const char *text, const char *expected) { return text && !strcmp(text, expected); }

static enum sc_mode mode_from_environment(void) {
  const char *name = getenv("SIDECAR_PATTERN");
  if (!name) name = getenv("AFL_SAN_ABSTRACTION");
  if (is(name, "unique_trace")) return SC_MODE_COUNTS;
  return is(name, "coverage_increase") ? SC_MODE_SAVED_ONLY : SC_MODE_EDGES;
}

static struct sc_dial dial_from_environment(void) {
  const char *name = getenv("SIDECAR_DIAL");
  bool record = is(name, "record");
  return (struct sc_dial){.max_rank = record || is(name, "all") ? SC_EVERY_RANK : 1,
                          .lossless = record};
}

static uint64_t capacity_from_environment(void) {
  const char *text = getenv("SIDECAR_RING_KB");
  uint64_t kb = text ? strtoull(text, NULL, 10) : 0;
  return kb >= 4 && kb <= (1u << 20) && !(kb & (kb - 1)) ? kb << 10 : CAPACITY;
}

// By content, so that a rebuild is another binary and a copy is the same one.
static uint64_t identify(const char *path) {
  const struct sc_kernel *kernel = sc_kernel(0);
  uint64_t id = kernel->hash(path, strlen(path));
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return id;
  struct stat file;
  size_t size = fstat(fd, &file) ? 0 : (size_t)file.st_size;
  void *content = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (content != MAP_FAILED) {
    id = kernel->hash(content, size);
    munmap(content, size);
  }
  close(fd);
  return id;
}

static void claim(struct sc_tap *tap) {
  tap->last = (struct publication){0};
  int error = sc_producer_claim(&tap->producer, tap->campaign, &tap->origin, tap->capacity,
                                tap->first_dial);
  if (error == ENOSPC && tap->capacity > SMALL_CAPACITY) {
    error = sc_producer_claim(&tap->producer, tap->campaign, &tap->origin, SMALL_CAPACITY,
                              tap->first_dial);
  }
  if (error && !tap->complained) {
    tap->complained = true;
    fprintf(stderr,
            "sidecar: cannot make a ring in /dev/shm (%s). Fuzzing goes on, and only saved inputs "
            "are checked until there is room; see `sidecar doctor`.\n",
            strerror(error));
  }
}

static void upkeep(struct sc_tap *tap, uint64_t now_ms) {
  int saved_errno = errno;
  tap->upkeep_due_ms = now_ms + UPKEEP_MS;
  if (tap->producer.ring && sc_producer_unlinked(&tap->producer)) {
    sc_producer_release(&tap->producer);
  }
  if (!tap->producer.ring) claim(tap);
  errno = saved_errno;
}

struct sc_tap *sc_tap_open(const char *binary, const char *instance, enum sc_way way) {
  const char *campaign = getenv("SIDECAR_CAMPAIGN");
  struct sc_tap *tap = campaign && *campaign ? calloc(1, sizeof *tap) : NULL;
  if (!tap) return NULL;
  snprintf(tap->campaign, sizeof tap->campaign, "%s", campaign);
  char *absolute = realpath(binary, NULL);
  snprintf(tap->origin.binary, sizeof tap->origin.binary, "%s", absolute ? absolute : binary);
  free(absolute);
  snprintf(tap->origin.instance, sizeof tap->origin.instance, "%s", instance);
  tap->origin.binary_id = identify(binary);
  tap->origin.mode = mode_from_environment();
  tap->origin.way = way;
  tap->capacity = capacity_from_environment();
  tap->first_dial = dial_from_environment();
  tap->random = sc_clock_us(CLOCK_REALTIME) << 20 ^ (uint64_t)getpid();
  upkeep(tap, sc_coarse_ms());
  return tap;
}

void sc_tap_disown(struct sc_tap *tap) {
  sc_producer_release(&tap->producer);
  tap->upkeep_due_ms = UINT64_MAX;
}

void sc_tap_close(struct sc_tap *tap) {
  sc_producer_release(&tap->producer);
  sc_pattern_free(&tap->pattern);
  free(tap);
}

void sc_tap_take(struct sc_tap *tap, const struct sc_region *regions, size_t count) {
  // AFL++ keeps byte 0 as a sign of life, which is set or not by the run's place in a loop.
  uint64_t ignored = tap->origin.way != SC_WAY_LIBFUZZER;
  tap->pattern_valid = sc_pattern_take(&tap->pattern, regions, count, tap->origin.mode, ignored);
}

static bool by_chance(struct sc_tap *tap, uint32_t share) {
  tap->random = tap->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return tap->random >> 32 < share;
}

// Calibration runs one input several times in a row. But a spare record may be shed, so it does not
// stand in for an owed one, as when a run times out and its second try finishes.
static bool repeats(struct publication last, struct publication next) {
  return next.input_hash == last.input_hash && next.epoch == last.epoch &&
         (next.rank != 1 || last.rank == 1);
}

enum verdict { PUBLISHED, NOT_WANTED, REPEATED, NO_ROOM };

static enum verdict publish(struct sc_tap *tap, const void *input, size_t size, uint32_t rank,
                            enum sc_status status) {
  volatile const struct sc_dial *dial = &tap->producer.ring->dial;
  // A run that may have timed out is wanted as soon as any spare work is.
  bool wanted = (sc_has_rank(status) ? rank : 2) <= dial->max_rank;
  // Whatever its rank, so that the sample does not change with the ranks that are wanted.
  bool sampled = by_chance(tap, dial->sample);
  if (!wanted && !sampled) return NOT_WANTED;

  struct publication next = {tap->pattern.kernel->hash(input, size), rank, dial->epoch};
  if (dial->max_rank != SC_EVERY_RANK && repeats(tap->last, next)) return REPEATED;
  struct sc_record record = {.pattern = tap->pattern.hash,
                             .rank = rank,
                             .bitmap_size = (uint32_t)(tap->pattern.words * sizeof(uint64_t)),
                             .input_size = (uint32_t)size,
                             .status = (uint16_t)status,
                             .sampled = sampled};
  if (!sc_producer_append(&tap->producer, &record, tap->pattern.bits, input)) return NO_ROOM;
  tap->last = next;
  return PUBLISHED;
}

// A miss evicts and gives rank 1, so the tap can repeat itself but never hides a new pattern.
static void publish_by_rank(struct sc_tap *tap, const void *input, size_t size,
                            enum sc_status status) {
  struct sc_ring *ring = tap->producer.ring;
  uint64_t key = sc_rank_key(tap->pattern.hash, status);
  uint32_t epoch = ring->dial.epoch;
  struct sc_rank *slot = &tap->producer.ranks[key % SC_RANK_SLOTS];
  bool known = slot->key == key && slot->epoch == epoch;
  uint32_t rank = known ? (uint32_t)sc_min((uint64_t)slot->count + 1, UINT32_MAX) : 1;

  enum verdict verdict = publish(tap, input, size, rank, status);
  if (verdict == REPEATED) return;
  if (verdict != NO_ROOM) {
    if (known && rank == 1) ring->tally.recovered++;
    *slot = (struct sc_rank){key, rank, epoch};
  } else if (rank > 1) {
    ring->tally.shed++;
  } else if (!known) {
    ring->tally.dropped++;
    *slot = (struct sc_rank){key, 0, epoch};
  }
}

void sc_tap_offer(struct sc_tap *tap, const void *input, size_t size, enum sc_status status) {
  uint64_t now_ms = sc_coarse_ms();
  if (SC_UNLIKELY(now_ms >= tap->upkeep_due_ms)) upkeep(tap, now_ms);
  struct sc_ring *ring = tap->producer.ring;
  if (SC_UNLIKELY(!ring)) return;

  ring->tally.executions++;
  ring->tally.edges = tap->pattern.edges;
  if (SC_UNLIKELY(!tap->pattern_valid || size > SC_MAX_INPUT)) {
    ring->tally.oversize++;
  } else if (tap->origin.mode == SC_MODE_SAVED_ONLY && ring->dial.max_rank != SC_EVERY_RANK) {
    return;
  } else if (sc_has_rank(status)) {
    publish_by_rank(tap, input, size, status);
  } else if (publish(tap, input, size, 0, status == SC_LAST ? SC_OK : status) == NO_ROOM) {
    ring->tally.shed++;
  }
}
