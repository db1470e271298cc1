// The tap's end of a ring. common/ring.h has the contract.
#pragma once

#include "common/ring.h"

struct sc_producer {
  struct sc_ring *ring;  // NULL while there is none; the rest is then unspecified
  struct sc_rank *ranks;
  uint8_t *records;
  // Our own copies, which nothing in shared memory can spoil.
  uint64_t capacity, head;
  int fd;
};

// Locks the campaign's first free slot that is new, or holds a ring of the same origin. A new ring
// gets `capacity` and `dial`. Returns 0, or an errno value with nothing left behind.
int sc_producer_claim(struct sc_producer *producer, const char *campaign,
                      const struct sc_origin *origin, uint64_t capacity, struct sc_dial dial);

// Leaves the ring and its records to the daemon or the next producer.
void sc_producer_release(struct sc_producer *producer);

bool sc_producer_unlinked(const struct sc_producer *producer);

// Seals and appends a record. Returns false, with the ring unchanged, if there is no room.
bool sc_producer_append(struct sc_producer *producer, struct sc_record *record, const void *bitmap,
                        const void *input);
