#include "shim/offsets.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/state.h"

#define MAX_FILES 1024

static struct {
  int fd;
  off_t offset;
} files[MAX_FILES];
static size_t count;

// A file that is only written is a log, and goes on where the last child left it.
static void note(int fd) {
  struct stat file;
  if (fd <= STDERR_FILENO || fd == sc_shim.reports || fd == sc_shim.standard_input ||
      (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY || fstat(fd, &file) ||
      !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)) || count == MAX_FILES) {
    return;
  }
  files[count].fd = fd;
  files[count++].offset = lseek(fd, 0, SEEK_CUR);
}

void sc_note_offsets(void) {
  DIR *folder = opendir("/proc/self/fd");
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    if (atoi(entry->d_name) != dirfd(folder)) note(atoi(entry->d_name));
  }
  if (folder) closedir(folder);
}

void sc_rewind_files(void) {
  for (size_t i = 0; i < count; i++) syscall(SYS_lseek, files[i].fd, files[i].offset, SEEK_SET);
}
