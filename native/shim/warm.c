#include "shim/warm.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/reachable.h"
#include "shim/runtime.h"
#include "shim/state.h"

#define LARGEST_CLASS 120000  // a larger block is a mapping of its own
#define MAX_CLASSES 255

// What can only be found out by using the heap, and so is left to a copy of the process.
struct findings {
  size_t class_count, sizes[MAX_CLASSES];  // one for each class that is not mapped yet
  void *stack;
  size_t stack_size;
};

static void find_out(struct findings *found) {
  for (size_t size = 1; sc_runtime.heap_size && size < LARGEST_CLASS; size += 8 + size / 16) {
    size_t before = sc_runtime.heap_size();
    void *volatile block = malloc(size);
    if (sc_runtime.heap_size() != before && found->class_count < MAX_CLASSES) {
      found->sizes[found->class_count++] = size;
    }
    free(block);
  }
  pthread_attr_t attributes;
  if (!pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, &found->stack, &found->stack_size);
  }
}

// Blocks keep their neighbours. MSan hands out the same block again, as clean as a new one. ASan
// starts one block further on, and reports an access to ours as it would one to the unmapped page
// that is there otherwise.
static void map_class(size_t size) {
  void *block = malloc(size);
  volatile uintptr_t address = (uintptr_t)block;
  free(block);
  if (sc_runtime.unpoison) sc_runtime.unpoison((void *)address, size);
}

static void *stack;
static size_t stack_size;

// UBSan asks this for each report, and libc would read the answer from /proc.
SC_EXPORT int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes) {
  if (!stack) return NEXT(pthread_getattr_np)(thread, attributes);
  pthread_attr_init(attributes);
  pthread_attr_setguardsize(attributes, 0);
  return pthread_attr_setstack(attributes, stack, stack_size);
}

void sc_warm_runtime(void) {
  struct findings *found =
      mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (found == MAP_FAILED) return;
  long copy = syscall(SYS_clone, 0, 0, 0, 0, 0);  // a fork that sends no SIGCHLD
  if (!copy) find_out(found), sc_exit(0);
  if (copy > 0) syscall(SYS_wait4, copy, NULL, __WALL, NULL);
  for (size_t i = 0; i < found->class_count; i++) map_class(found->sizes[i]);
  stack = found->stack, stack_size = found->stack_size;
  munmap(found, sizeof *found);

  sc_prepare_walks();
  if (sc_runtime.fake_stack) sc_runtime.fake_stack();
  char name[1];
  void *offset;  // the first report would list the modules, which takes longer than most runs
  if (sc_runtime.find_module) sc_runtime.find_module(sc_warm_runtime, name, sizeof name, &offset);
}
