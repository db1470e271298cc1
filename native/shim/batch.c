#include "shim/batch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/state.h"

#define REPORT_RESERVE (1u << 20)  // kept free for the input that is about to start

static const uint8_t *batch_input(uint32_t index, size_t *size) {
  const uint32_t *ends = sc_shim.shared->ends;
  index %= SC_BATCH_INPUTS;
  size_t end = sc_min(ends[index], SC_INPUT_BYTES);
  size_t start = index ? sc_min(ends[index - 1], end) : 0;
  *size = end - start;
  return (const uint8_t *)(sc_shim.shared + 1) + start;
}

struct sc_source sc_source = {.input = batch_input};

void sc_load_source(void) {
  if (!*sc_shim.setup.source_path) return;
  void *library = dlopen(sc_shim.setup.source_path, RTLD_NOW);
  const struct sc_source *source = library ? dlsym(library, "sidecar_source") : NULL;
  if (!source) {
    dprintf(STDERR_FILENO, "sidecar: %s. Install fuzz-sidecar again.\n", dlerror());
    sc_exit(126);
  }
  sc_source = *source;
}

// Not O_TRUNC: ext4 writes a file to disk at once when it was truncated to nothing and refilled.
static bool fill(int fd, const uint8_t *data, size_t size) {
  for (size_t done = 0; done < size;) {
    long written = syscall(SYS_pwrite64, fd, data + done, size - done, done);
    if (written <= 0) return false;
    done += (size_t)written;
  }
  if (sc_source.written) sc_source.written(fd);
  struct stat file;  // far cheaper than a truncation that changes nothing
  bool is_whole = !syscall(SYS_fstat, fd, &file) && (size_t)file.st_size == size;
  return is_whole || !syscall(SYS_ftruncate, fd, size);
}

void sc_deliver(uint32_t index) {
  size_t size;
  const uint8_t *data = sc_source.input(index, &size);
  const char *path = sc_shim.setup.input_path;
  int fd = sc_shim.standard_input;
  if (!*path && fill(fd, data, size) && !syscall(SYS_lseek, fd, 0, SEEK_SET)) return;
  for (int tries = 0; *path && tries < 2; tries++) {
    // The last run may have left something unwritable there.
    if (tries && syscall(SYS_unlinkat, AT_FDCWD, path, 0)) break;
    fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);
    if (fd < 0) continue;
    bool filled = fill(fd, data, size);
    syscall(SYS_close, fd);
    if (filled) return;
  }
  // Half an input must not count as checked. The server tries again in a child's place, and its
  // own failure is the daemon's to handle.
  sc_shim.shared->retired = true;
  sc_exit(SC_EXIT_UNDELIVERED);
}

void sc_add_event(struct sc_event event) {
  struct sc_shared *shared = sc_shim.shared;
  if (shared->event_count >= SC_BATCH_INPUTS) return;
  shared->events[shared->event_count] = event;
  shared->event_count++;
}

bool sc_may_start(uint32_t index) {
  if (sc_source.advance && !sc_source.advance()) return false;
  return index < sc_shim.request.count && sc_coarse_ms() < sc_shim.slice_end_ms &&
         sc_shim.shared->report_start < SC_REPORT_BYTES - REPORT_RESERVE;
}
