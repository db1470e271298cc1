#include "snapshot/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "snapshot/descriptors.h"
#include "snapshot/pages.h"
#include "snapshot/shortcuts.h"

#define MAX_OWN 1024
#define MAX_PATH 256
#define READ_BITS 4096

struct own_file {  // which this run has made, emptied or found empty
  char path[MAX_PATH];
  enum origin { REPLACED, FOUND_EMPTY, NEW_FILE, NEW_FOLDER } origin;
  bool is_named_by_program;  // and not by a sanitizer, whose log the host removes
};

struct name {
  int folder;
  const char *path;
};

static struct {
  struct own_file own[MAX_OWN];
  size_t own_count;
  uint64_t read[READ_BITS / 64];  // by a hash of the file's own name, however its folder is spelt
  uint64_t pid;
  int first_folder;
  long first_umask;
  bool has_moved, has_other_umask;
} *files;

static const char *last_part(const char *path) {
  for (const char *at = path; *at; at++) {
    if (*at == '/') path = at + 1;
  }
  return path;
}

static size_t bit_of(const char *path) {
  uint64_t hash = 0;
  for (const char *at = last_part(path); *at; at++) hash = (hash ^ (uint8_t)*at) * 0x100000001b3;
  return (hash ^ hash >> 40) % READ_BITS;
}

static void note_read(const char *path) {
  size_t bit = bit_of(path);
  files->read[bit / 64] |= 1ul << bit % 64;
}

static bool was_read(const char *path) {
  size_t bit = bit_of(path);
  return files->read[bit / 64] >> bit % 64 & 1;
}

// Whether the path alone will find it again after the run.
static bool is_plain(struct name name) {
  return *name.path == '/' || (name.folder == AT_FDCWD && !files->has_moved);
}

static size_t length_of(const char *text) {
  size_t length = 0;
  while (((const volatile char *)text)[length]) length++;
  return length;
}

static struct own_file *find_own(struct name name) {
  for (size_t i = files->own_count; is_plain(name) && i--;) {
    if (sc_equals(files->own[i].path, name.path)) return &files->own[i];
  }
  return NULL;
}

static bool may_own(struct name name) {
  return is_plain(name) && files->own_count < MAX_OWN && length_of(name.path) < MAX_PATH;
}

static void add_own(const struct sc_call *call, struct name name, enum origin origin) {
  struct own_file *file = &files->own[files->own_count++];
  sc_copy(file->path, name.path, length_of(name.path) + 1);
  file->origin = origin;
  file->is_named_by_program = sc_is_in_libc(call->caller);
}

static bool exists(struct name name) {
  struct stat file;
  return SC_SYS(newfstatat, name.folder, name.path, &file, AT_SYMLINK_NOFOLLOW) != -ENOENT;
}

static bool is_empty(struct name name) {
  struct stat file = {0};
  SC_SYS(newfstatat, name.folder, name.path, &file, 0);
  return S_ISREG(file.st_mode) && !file.st_size;
}

// These would show the engine's protections, or what earlier runs have used. The sanitizers read
// them too, with calls of their own, and are not misled.
static bool shows_the_engine(const struct sc_call *call, const char *path) {
  static const char *const names[] = {"maps", "smaps", "stat", "statm", "status", "io", "fd"};
  if (!sc_is_in_libc(call->caller)) return false;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (sc_equals(last_part(path), names[i])) return true;
  }
  return false;
}

// ext4 writes a file to disk at once when the descriptor that emptied it is closed. So that one is
// closed while there is nothing to write.
static long open_emptied(struct name name, int flags) {
  long emptied = SC_SYS(openat, name.folder, name.path, flags, 0666);
  struct stat file = {0};
  if (SC_SYS(fstat, emptied, &file) || !S_ISREG(file.st_mode)) return emptied;
  SC_SYS(close, emptied);
  return SC_SYS(openat, name.folder, name.path, flags & ~O_TRUNC, 0666);
}

static long open_to_write(const struct sc_call *call, struct name name, int flags) {
  if (find_own(name) || sc_equals(name.path, "/dev/null") || (flags & O_TMPFILE) == O_TMPFILE) {
    return sc_pass(call);
  }
  if (!may_own(name)) return SC_REFUSED(SC_FOR_FILE);
  bool is_new = !exists(name), is_log = (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND);
  // With O_EXCL, the name may be made from the pid, which is new for each fork.
  if (!is_new && (flags & O_EXCL || was_read(name.path) || !(is_log || flags & O_TRUNC))) {
    return SC_REFUSED(SC_FOR_FILE);
  }
  enum origin origin = is_new ? NEW_FILE : flags & O_TRUNC ? REPLACED : FOUND_EMPTY;
  if (origin == FOUND_EMPTY && !is_empty(name)) return sc_pass(call);  // others may append to it
  long fd = origin == REPLACED ? open_emptied(name, flags) : sc_pass(call);
  if (fd >= 0) add_own(call, name, origin);
  return fd;
}

static long open_file(const struct sc_call *call, struct name name, int flags) {
  bool writes = flags & (O_ACCMODE | O_CREAT | O_TRUNC);
  if (sc_after(name.path, "/proc/") && (writes || shows_the_engine(call, name.path))) {
    return SC_REFUSED(SC_FOR_PROC);
  }
  long fd = writes ? open_to_write(call, name, flags) : sc_pass(call);
  if (fd >= 0 && !writes && !find_own(name)) note_read(name.path);
  return sc_descriptors_add(fd);
}

static long make_folder(const struct sc_call *call, struct name name) {
  if (!may_own(name)) return SC_REFUSED(SC_FOR_FILE);
  long result = sc_pass(call);
  if (!result) add_own(call, name, NEW_FOLDER);
  return result;
}

static long remove_file(const struct sc_call *call, struct name name) {
  struct own_file *own = find_own(name);
  if (!own && was_read(name.path)) return SC_REFUSED(SC_FOR_FILE);
  long result = sc_pass(call);
  if (!result && own) sc_copy(own, &files->own[--files->own_count], sizeof *own);
  return result;
}

static long rename_file(const struct sc_call *call, struct name from, struct name to) {
  const struct own_file *own = find_own(from);
  bool is_known = find_own(to);
  if (!own || own->origin == NEW_FOLDER || (!is_known && (was_read(to.path) || !may_own(to)))) {
    return SC_REFUSED(SC_FOR_FILE);
  }
  bool is_new = !exists(to);
  long result = remove_file(call, from);
  if (!result && !is_known) add_own(call, to, is_new ? NEW_FILE : REPLACED);
  return result;
}

static long change_own(const struct sc_call *call, struct name name) {
  bool is_own = name.path ? find_own(name) != NULL : sc_descriptor(name.folder) == SC_OPEN;
  return is_own ? sc_pass(call) : SC_REFUSED(SC_FOR_FILE);
}

static long change_folder(const struct sc_call *call) {
  if (files->first_folder <= 0) {
    files->first_folder = sc_descriptors_hide(SC_SYS(open, ".", O_PATH | O_DIRECTORY));
  }
  files->has_moved = files->first_folder > 0;
  return files->has_moved ? sc_pass(call) : SC_REFUSED(SC_FOR_FILE);
}

static long change_umask(const struct sc_call *call) {
  long old = sc_pass(call);
  if (!files->has_other_umask) files->first_umask = old, files->has_other_umask = true;
  return old;
}

long sc_files_call(const struct sc_call *call) {
  const long *arg = call->arg;
  struct name name = {AT_FDCWD, (char *)arg[0]}, name_at = {(int)arg[0], (char *)arg[1]};
  switch (call->number) {
    case SYS_open:
      return name.path ? open_file(call, name, (int)arg[1]) : -EFAULT;
    case SYS_openat:
      return name_at.path ? open_file(call, name_at, (int)arg[2]) : -EFAULT;
    case SYS_creat:
      return open_file(call, name, O_WRONLY | O_CREAT | O_TRUNC);
    case SYS_mkdir:
      return make_folder(call, name);
    case SYS_mkdirat:
      return make_folder(call, name_at);
    case SYS_unlink:
    case SYS_rmdir:
      return remove_file(call, name);
    case SYS_unlinkat:
      return remove_file(call, name_at);
    case SYS_rename:
      return rename_file(call, name, (struct name){AT_FDCWD, (char *)arg[1]});
    case SYS_renameat:
      return rename_file(call, name_at, (struct name){(int)arg[2], (char *)arg[3]});
    case SYS_chmod:
    case SYS_chown:
    case SYS_truncate:
      return change_own(call, name);
    case SYS_fchmodat:
    case SYS_utimensat:
      return change_own(call, name_at);
    case SYS_chdir:
    case SYS_fchdir:
      return change_folder(call);
    case SYS_umask:
      return change_umask(call);

    case SYS_access:
    case SYS_faccessat:
    case SYS_faccessat2:
      return sc_pass(call);
    case SYS_stat:
    case SYS_lstat:
      return sc_pass_filling(call, 1, sizeof(struct stat));
    case SYS_newfstatat:
      return sc_pass_filling(call, 2, sizeof(struct stat));
    case SYS_statx:
      return sc_pass_filling(call, 4, sizeof(struct statx));
    case SYS_statfs:
      return sc_pass_filling(call, 1, sizeof(struct statfs));
    case SYS_readlink:
      return sc_pass_filling(call, 1, (unsigned)arg[2]);
    case SYS_readlinkat:
      return sc_pass_filling(call, 2, (unsigned)arg[3]);
    case SYS_getcwd:
      return sc_pass_filling(call, 0, (size_t)arg[1]);
    default:
      return SC_NOT_MINE;
  }
}

void sc_files_prepare(void) {
  files = sc_own_memory(sizeof *files);
  files->pid = (uint64_t)SC_SYS(getpid, 0);
}

static bool holds_number(const char *text, uint64_t number, unsigned base) {
  for (; *text; text++) {
    uint64_t value = 0;
    for (const char *at = text; value < number; at++) {
      unsigned digit = sc_digit(*at);
      if (digit >= base) break;
      value = value * base + digit;
    }
    if (value == number) return true;
  }
  return false;
}

bool sc_files_name_pid(void) {
  for (const struct own_file *file = files->own; file < files->own + files->own_count; file++) {
    const char *name = last_part(file->path);
    if (file->origin >= NEW_FILE && file->is_named_by_program &&
        (holds_number(name, files->pid, 10) || holds_number(name, files->pid, 16))) {
      return true;
    }
  }
  return false;
}

bool sc_files_restore(bool undo) {
  bool ok = !files->has_moved || !SC_SYS(fchdir, files->first_folder);
  if (files->has_other_umask) SC_SYS(umask, files->first_umask);
  for (size_t i = files->own_count; undo && i--;) {
    const struct own_file *file = &files->own[i];
    if (file->origin == FOUND_EMPTY) SC_SYS(truncate, file->path, 0);
    if (file->origin == NEW_FILE) SC_SYS(unlink, file->path);
    if (file->origin == NEW_FOLDER) SC_SYS(rmdir, file->path);
  }
  files->own_count = 0;
  files->has_moved = files->has_other_umask = false;
  sc_clear(files->read, sizeof files->read);
  return ok;
}
