// The daemon's end of a ring. sidecar/bindings/drain.py mirrors these structures.
//
// Records are drained in two steps, so that the caller can log what it owes in between:
//
//   sc_drain_peek     copies records out and ranks them; the ring and the set of seen patterns
//                     stay as they were
//   sc_drain_commit   marks the new patterns seen, then frees the ring's space
//
// The ring is read with pread and never mapped past its header. That keeps many rings out of the
// daemon's resident memory, and what was validated cannot change afterwards.
#pragma once

#include "common/ring.h"
#include "drain/novelty.h"
#include "drain/seen.h"

#define SC_BATCH_ENTRIES 16384
#define SC_BATCH_BYTES (8u << 20)

enum sc_verdict { SC_RING_READY, SC_RING_HALF_MADE, SC_RING_OTHER_VERSION, SC_RING_DAMAGED };

struct sc_reader {
  struct sc_ring *ring;
  uint64_t id, capacity, tail;
  struct sc_origin origin;
  struct sc_tally tally;  // as of the last sc_drain_visit
  int32_t fd;
};

struct sc_entry {
  uint64_t pattern;
  uint32_t rank;    // in the whole campaign; 0 for a run that may have timed out
  uint32_t offset;  // in the batch's bytes, of the bitmap and then the input
  uint32_t bitmap_size, input_size;
  uint8_t status, sampled;
  uint8_t stretch;  // for rank 1: what sc_novelty_add says
  bool doubtful;    // it may have been cut short
};

// A pattern that is new in this batch.
struct sc_fresh {
  uint64_t key;
  uint32_t count;
};

struct sc_batch {
  uint64_t end;  // the ring position after the last record read
  uint32_t records, count, fresh_count;
  struct sc_entry entries[SC_BATCH_ENTRIES];
  struct sc_fresh fresh[SC_BATCH_ENTRIES];
  uint16_t fresh_index[2 * SC_BATCH_ENTRIES];  // open-addressed; 1 + a place in `fresh`
  uint8_t bytes[SC_BATCH_BYTES];
};

// `fd` stays the caller's. Only after SC_RING_READY is there a reader to close.
SC_EXPORT enum sc_verdict sc_drain_open(struct sc_reader *reader, int fd);
SC_EXPORT void sc_drain_close(struct sc_reader *reader);

// Sets the dial, shows life, and refreshes `tally`. Returns the bytes that wait, or -1 if the ring
// is damaged.
SC_EXPORT int64_t sc_drain_visit(struct sc_reader *reader, const struct sc_dial *dial);

// Fills `batch` with the records of rank up to `max_rank`, and the sampled ones. `novelty` is
// that of this ring's binary. Returns false if the next record is damaged.
SC_EXPORT bool sc_drain_peek(const struct sc_reader *reader, struct sc_seen *seen,
                             struct sc_novelty *novelty, uint32_t max_rank, struct sc_batch *batch);

// With `seen` NULL the records are given up, and their patterns stay new.
SC_EXPORT void sc_drain_commit(struct sc_reader *reader, struct sc_seen *seen,
                               const struct sc_batch *batch);
