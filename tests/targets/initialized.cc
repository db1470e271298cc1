// A C++ harness that aborts unless its constructor and LLVMFuzzerInitialize have each run once.
// With $THREAD set, LLVMFuzzerInitialize starts a thread that every input waits for.
//
//   V  heap-use-after-free in shapes::Table::stale
//   T  an exception that nobody catches: ABRT in parse, through shapes::reject
//   c  an exception that is caught: no bug
#include <pthread.h>
#include <semaphore.h>

#define HARNESS
#include "drive.h"

namespace shapes {
struct Table {
  int *cells = new int[4]();
  int initialized = 0;
  APART void stale() {
    delete[] cells;
    sink = cells[1];
  }
};
APART void reject() { throw 1; }
}  // namespace shapes

static shapes::Table table;
static sem_t asked, answered;

static void *answer(void *) {
  for (;;) sem_wait(&asked), sem_post(&answered);
}

extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  if (*argc < 1 || !strstr((*argv)[0], "initialized")) abort();
  table.initialized++;
  sem_init(&asked, 0, 0);
  sem_init(&answered, 0, 0);
  pthread_t thread;
  return getenv("THREAD") ? pthread_create(&thread, nullptr, answer, nullptr) : 0;
}

static void parse(const uint8_t *data, size_t size) {
  if (table.initialized != 1) abort();
  if (getenv("THREAD")) sem_post(&asked), sem_wait(&answered);
  if (!size) return;
  if (data[0] == 'V') table.stale();
  if (data[0] == 'T') shapes::reject();
  try {
    if (data[0] == 'c') shapes::reject();
  } catch (int) {
  }
}
