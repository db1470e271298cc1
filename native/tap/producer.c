#include "tap/producer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRY_NEXT_SLOT EBUSY
#define DAEMON_GONE_MS 5000

static int map_ring(struct sc_producer *producer, int fd, uint64_t capacity) {
  uint8_t *base =
      mmap(NULL, SC_RECORDS_OFFSET + capacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (base == MAP_FAILED) return errno;
  struct sc_ring *ring = (struct sc_ring *)base;
  *producer = (struct sc_producer){.ring = ring,
                                   .ranks = (struct sc_rank *)(base + SC_RANKS_OFFSET),
                                   .records = base + SC_RECORDS_OFFSET,
                                   .capacity = capacity,
                                   .head = atomic_load(&ring->head),
                                   .fd = fd};
  return 0;
}

static int make_ring(struct sc_producer *producer, int fd, const struct sc_origin *origin,
                     uint64_t capacity, struct sc_dial dial) {
  uint64_t size = SC_RECORDS_OFFSET + capacity;
  struct rlimit limit;  // passing it would raise SIGXFSZ in the fuzzer
  if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size) return EFBIG;
  if (ftruncate(fd, 0)) return errno;
  int error = posix_fallocate(fd, 0, (off_t)size);
  if (error || (error = map_ring(producer, fd, capacity))) return error;

  struct sc_ring *ring = producer->ring;
  ring->version = SC_RING_VERSION;
  ring->capacity = capacity;
  ring->id = sc_clock_us(CLOCK_REALTIME) << 12 ^ (uint64_t)getpid();
  ring->origin = *origin;
  ring->dial = dial;
  ring->tally.pid = (uint32_t)getpid();
  atomic_store(&ring->heartbeat_ms, sc_coarse_ms());
  atomic_store(&ring->magic, SC_RING_MAGIC);
  return 0;
}

static int claim_slot(struct sc_producer *producer, int fd, const struct sc_origin *origin,
                      uint64_t capacity, struct sc_dial dial) {
  struct stat file;
  // The daemon unlinks under the lock, so the link is looked at only once we hold it.
  if (flock(fd, LOCK_EX | LOCK_NB) || fstat(fd, &file) || !file.st_nlink) return TRY_NEXT_SLOT;
  if (file.st_uid != geteuid() || file.st_mode & 077) return TRY_NEXT_SLOT;

  struct sc_ring found;
  if (pread(fd, &found, sizeof found, 0) != sizeof found || !found.magic) {
    return make_ring(producer, fd, origin, capacity, dial);
  }
  bool ours = found.magic == SC_RING_MAGIC && sc_ring_fits(&found, (uint64_t)file.st_size) &&
              !memcmp(&found.origin, origin, sizeof *origin);
  // An error would have the ring unlinked, with records that may be unread.
  return ours && !map_ring(producer, fd, found.capacity) ? 0 : TRY_NEXT_SLOT;
}

int sc_producer_claim(struct sc_producer *producer, const char *campaign,
                      const struct sc_origin *origin, uint64_t capacity, struct sc_dial dial) {
  for (int slot = 0; slot < SC_RING_SLOTS; slot++) {
    char name[128];
    snprintf(name, sizeof name, "/fuzz-sidecar.%u.%.64s.%d", geteuid(), campaign, slot);
    int fd = shm_open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EACCES) continue;  // another user took the name
    if (fd < 0) return errno;
    int error = claim_slot(producer, fd, origin, capacity, dial);
    if (!error) {
      producer->ring->tally.pid = (uint32_t)getpid();
      return 0;
    }
    if (error != TRY_NEXT_SLOT) shm_unlink(name);
    close(fd);
    if (error != TRY_NEXT_SLOT) return error;
  }
  return EBUSY;
}

void sc_producer_release(struct sc_producer *producer) {
  if (!producer->ring) return;
  munmap(producer->ring, SC_RECORDS_OFFSET + producer->capacity);
  close(producer->fd);
  producer->ring = NULL;
}

bool sc_producer_unlinked(const struct sc_producer *producer) {
  struct stat file;
  return !fstat(producer->fd, &file) && !file.st_nlink;
}

static bool has_room(const struct sc_producer *producer, uint64_t size, uint64_t limit) {
  uint64_t used =
      producer->head - atomic_load_explicit(&producer->ring->tail, memory_order_acquire);
  return used <= limit && size <= limit - used;
}

// Only a recording makes the fuzzer wait, and only while the daemon shows life.
static bool wait_for_room(const struct sc_producer *producer, uint64_t size) {
  const struct sc_ring *ring = producer->ring;
  while (ring->dial.lossless && size <= producer->capacity) {
    if (has_room(producer, size, producer->capacity)) return true;
    uint64_t heartbeat = atomic_load(&ring->heartbeat_ms);
    if (sc_coarse_ms() - heartbeat > DAEMON_GONE_MS) break;
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
  }
  return false;
}

static uint64_t put(struct sc_producer *producer, uint64_t position, const void *data,
                    size_t size) {
  if (!size) return position;
  size_t offset = position & (producer->capacity - 1);
  size_t first = sc_min(size, producer->capacity - offset);
  memcpy(producer->records + offset, data, first);
  if (first < size) memcpy(producer->records, (const uint8_t *)data + first, size - first);
  return position + size;
}

bool sc_producer_append(struct sc_producer *producer, struct sc_record *record, const void *bitmap,
                        const void *input) {
  uint64_t size = sc_record_size(record);
  uint64_t limit = record->rank == 1 ? producer->capacity : producer->capacity / 2;
  if (!has_room(producer, size, limit) && !wait_for_room(producer, size)) return false;

  record->seal = sc_record_seal(record, producer->head);
  uint64_t position = put(producer, producer->head, record, sizeof *record);
  position = put(producer, position, bitmap, record->bitmap_size);
  put(producer, position, input, record->input_size);
  producer->head += size;
  atomic_store_explicit(&producer->ring->head, producer->head, memory_order_release);
  return true;
}
