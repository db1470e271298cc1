#include "shim/warm.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/runtime.h"
#include "shim/state.h"

#define LARGEST_CLASS 120000  // a larger block is a mapping of its own
#define MAX_CLASSES 255

struct sizes {
  size_t count, each[MAX_CLASSES];
};

// Finds a size for each class that the allocator has not mapped yet. That spoils the heap.
static void find_unused_classes(struct sizes *sizes) {
  for (size_t size = 1; size < LARGEST_CLASS && sizes->count < MAX_CLASSES; size += 8 + size / 16) {
    size_t before = sc_runtime.heap_size();
    void *volatile block = malloc(size);
    if (sc_runtime.heap_size() != before) sizes->each[sizes->count++] = size;
    free(block);
  }
}

// Blocks keep their neighbours. MSan hands out the same block again, as clean as a new one. ASan
// starts one block further on, and reports an access to ours as it would one to the unmapped page
// that is there otherwise.
static void map_size_classes(void) {
  struct sizes *sizes =
      mmap(NULL, sizeof *sizes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (sizes == MAP_FAILED) return;
  long finder = syscall(SYS_clone, 0, 0, 0, 0, 0);  // a fork that sends no SIGCHLD
  if (!finder) find_unused_classes(sizes), sc_exit(0);
  if (finder > 0) syscall(SYS_wait4, finder, NULL, __WALL, NULL);
  for (size_t i = 0; i < sizes->count; i++) {
    void *block = malloc(sizes->each[i]);
    volatile uintptr_t address = (uintptr_t)block;
    free(block);
    if (sc_runtime.unpoison) sc_runtime.unpoison((void *)address, sizes->each[i]);
    address = 0;
  }
  munmap(sizes, sizeof *sizes);
}

void sc_warm_runtime(void) {
  if (sc_runtime.heap_size) map_size_classes();
  if (sc_runtime.fake_stack) sc_runtime.fake_stack();
  char name[1];
  void *offset;  // the first report would list the modules, which takes longer than most runs
  if (sc_runtime.find_module) sc_runtime.find_module(sc_warm_runtime, name, sizeof name, &offset);
}
