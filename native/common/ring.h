// The ring: one tap's executions on their way to the daemon. Internal; SC_RING_VERSION changes
// with any change to this layout.
//
// A ring is the POSIX shared-memory object /fuzz-sidecar.UID.CAMPAIGN.SLOT, mode 0600:
//
//   0                    struct sc_ring
//   SC_RANKS_OFFSET      the tap's rank table, which the daemon never reads
//   SC_RECORDS_OFFSET    `capacity` bytes of records
//
// Ownership
//   The one producer is whoever holds an exclusive flock on the object. It allocates every page
//   before it uses any, so a full /dev/shm fails there and never as SIGBUS later. It stores `magic`
//   last; without it the ring is half made, and the next producer makes it anew.
//   The daemon unlinks a ring only while it holds that lock itself, or when the ring is damaged.
//   A producer that finds its ring unlinked makes another.
//
// Records
//   `head` and `tail` count bytes since the ring was made; position p is at p % capacity, and a
//   record may wrap. tail <= head <= tail + capacity. Only the producer stores `head`, and only
//   after the record is whole, so one that is killed mid-record leaves nothing to be seen. Only
//   the daemon stores `tail`, and only after it has logged what it owes, so one that is killed
//   leaves everything to be read again.
//
// When it is full
//   The record is dropped and counted, and nothing else changes: its pattern keeps its rank and is
//   offered again. Spare records may fill half of the ring; the rest is kept for rank 1.
//
// Neither side trusts the other's words as an index. Garbage can cost records, not a crash.
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/base.h"

#define SC_RING_MAGIC UINT64_C(0x676e697261636473)
#define SC_RING_VERSION 1
#define SC_RING_SLOTS 1024

#define SC_RANK_SLOTS (1u << 17)
#define SC_RANKS_OFFSET 4096
#define SC_RECORDS_OFFSET (SC_RANKS_OFFSET + SC_RANK_SLOTS * sizeof(struct sc_rank))

#define SC_MAX_INPUT (4u << 20)
#define SC_MAX_EDGES (16u << 20)
#define SC_MAX_RECORD (sizeof(struct sc_record) + SC_MAX_EDGES / 8 + SC_MAX_INPUT)

#define SC_EVERY_RANK UINT32_MAX

// SC_LAST is a run that the fuzzer's stop may have cut short. Its record has SC_OK and rank 0: it
// is owed if its pattern is new, and that pattern stays new.
enum sc_status { SC_OK, SC_CRASH, SC_TIMEOUT, SC_UNKNOWN /* one of the two */, SC_LAST };
enum sc_mode { SC_MODE_EDGES, SC_MODE_COUNTS, SC_MODE_SAVED_ONLY };
enum sc_way { SC_WAY_MUTATOR, SC_WAY_PATCH, SC_WAY_LIBFUZZER };

// Whose patterns these are. Fixed for the ring's life.
struct sc_origin {
  uint64_t binary_id;  // XXH3 of the fuzzed binary
  uint32_t mode;       // enum sc_mode
  uint32_t way;        // enum sc_way
  char binary[1024];
  char instance[64];
};

// Stored by the producer alone.
struct sc_tally {
  uint64_t executions;
  uint64_t dropped;    // patterns whose rank 1 found the ring full
  uint64_t recovered;  // those of them that were published later
  uint64_t shed;       // spare records that found no room
  uint64_t oversize;   // executions past SC_MAX_INPUT or SC_MAX_EDGES
  uint32_t edges;      // size of the coverage map
  uint32_t pid;
};

// Stored by the daemon alone, once the producer has set the first values.
struct sc_dial {
  uint32_t max_rank;  // publish ranks up to this one
  uint32_t sample;    // and this share of 2^32 of all executions
  uint32_t epoch;     // a new value empties the rank table
  uint32_t lossless;  // wait for room while the heartbeat is fresh
};

struct sc_ring {
  _Atomic uint64_t magic;
  uint64_t version;
  uint64_t capacity;  // a power of two
  uint64_t id;        // tells this ring from earlier ones of the same name
  struct sc_origin origin;

  alignas(64) _Atomic uint64_t head;
  volatile struct sc_tally tally;

  alignas(64) _Atomic uint64_t tail;
  _Atomic uint64_t heartbeat_ms;
  volatile struct sc_dial dial;
};

struct sc_rank {
  uint64_t key;
  uint32_t count;  // 0: rank 1 was dropped
  uint32_t epoch;
};

// Followed by the bitmap, the input, and padding to 8 bytes.
struct sc_record {
  uint64_t pattern;
  uint64_t seal;  // sc_record_seal()
  uint32_t rank;  // as this tap counts it; 0 for a run that may have been cut short
  uint32_t bitmap_size;
  uint32_t input_size;
  uint16_t status;   // enum sc_status
  uint16_t sampled;  // chosen by chance, whatever its rank
};

_Static_assert(sizeof(struct sc_ring) <= SC_RANKS_OFFSET, "the header overlaps the rank table");

static inline uint64_t sc_record_size(const struct sc_record *record) {
  return sc_round_up(sizeof *record + (uint64_t)record->bitmap_size + record->input_size, 8);
}

// Ties a record's lengths to its position, which garbage and stale records fail.
static inline uint64_t sc_record_seal(const struct sc_record *record, uint64_t position) {
  uint64_t lengths = (uint64_t)record->bitmap_size << 32 | record->input_size;
  return (position + 1) * UINT64_C(0x9e3779b97f4a7c15) ^ lengths ^ record->pattern;
}

// A run that was cut short has half a pattern, which must not use up rank 1 of a whole one.
static inline bool sc_has_rank(uint32_t status) { return status == SC_OK || status == SC_CRASH; }

// A crash is new even where a clean run took the same edges.
static inline uint64_t sc_rank_key(uint64_t pattern, uint32_t status) {
  return status == SC_CRASH ? ~pattern : pattern;
}

static inline bool sc_ring_fits(const struct sc_ring *ring, uint64_t file_size) {
  uint64_t capacity = ring->capacity;
  return ring->version == SC_RING_VERSION && capacity >= 4096 && !(capacity & (capacity - 1)) &&
         file_size == SC_RECORDS_OFFSET + capacity;
}
