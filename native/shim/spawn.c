#include "shim/spawn.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/runtime.h"
#include "shim/state.h"

#define MAX_VARIABLES 8

static char variables[MAX_VARIABLES][4096];  // such as ASAN_OPTIONS=..., with our log_path
static size_t variable_count;

void sc_redirect_spawned(void) {
  const char *folder = sc_shim.setup.log_folder;
  sc_runtime_pause_checks();
  char quote = strchr(folder, '"') ? '\'' : '"';
  for (char **each = environ; *each && variable_count < MAX_VARIABLES; each++) {
    size_t name = strcspn(*each, "="), room = sizeof *variables;
    if (name < 11 || strncmp(*each + name - 11, "SAN_OPTIONS=", 12)) continue;
    char *changed = variables[variable_count];
    int size = snprintf(changed, room, "%s:log_path=%c%s/log%c", *each, quote, folder, quote);
    if ((size_t)size < room) *each = changed, variable_count++;
  }
  sc_runtime_resume_checks();
}

static size_t count_of(char *const *words) {
  size_t count = 0;
  while (words && words[count]) count++;
  return count;
}

// Puts our variables in front of an environment of the target's making. A runtime takes the first.
static char **joined(char **both, char *const *theirs) {
  size_t count = count_of(theirs);
  for (size_t i = 0; i < variable_count; i++) both[i] = variables[i];
  for (size_t i = 0; i < count; i++) both[variable_count + i] = theirs[i];
  both[variable_count + count] = NULL;
  return both;
}

// On the stack, as the caller may be the child of a vfork.
#define WITH_OURS(theirs) \
  joined(alloca((MAX_VARIABLES + count_of(theirs) + 1) * sizeof(char *)), theirs)

SC_EXPORT int execve(const char *path, char *const words[], char *const environment[]) {
  return NEXT(execve)(path, words, WITH_OURS(environment));
}

SC_EXPORT int execvpe(const char *file, char *const words[], char *const environment[]) {
  return NEXT(execvpe)(file, words, WITH_OURS(environment));
}

SC_EXPORT int fexecve(int fd, char *const words[], char *const environment[]) {
  return NEXT(fexecve)(fd, words, WITH_OURS(environment));
}

SC_EXPORT int execle(const char *path, const char *first, ...) {
  va_list rest, counted;
  va_start(rest, first);
  va_copy(counted, rest);
  size_t count = 1;
  while (va_arg(counted, char *)) count++;
  va_end(counted);
  char *words[count + 1];
  words[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) words[i] = va_arg(rest, char *);
  char **environment = va_arg(rest, char **);
  va_end(rest);
  return execve(path, words, environment);
}

#define SPAWN(function)                                                                         \
  SC_EXPORT int function(pid_t *pid, const char *path, const posix_spawn_file_actions_t *files, \
                         const posix_spawnattr_t *more, char *const words[],                    \
                         char *const environment[]) {                                           \
    return NEXT(function)(pid, path, files, more, words, WITH_OURS(environment));               \
  }

SPAWN(posix_spawn)
SPAWN(posix_spawnp)

SC_EXPORT int clearenv(void) {
  int result = NEXT(clearenv)();
  for (size_t i = 0; i < variable_count; i++) putenv(variables[i]);
  return result;
}
