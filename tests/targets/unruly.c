// One misdeed for each first byte. Only H, c and C are bugs: heap-buffer-overflow in overflow.
//
//   l  loops         i  ignores signals and loops    f  forks        c  closes descriptors, then H
//   z  sleeps        p  prints without end           d  daemonizes   C  the same with closefrom
//   s  stops itself  m  eats memory                  e  d, and exec
//   w  writes files  P  stops its parent             K  d, and kills its parent
//   W  removes its working directory                 n  sleeps for 280 ms
//
// With $HELPER set, it starts a helper process before main, and aborts if that has gone.
// Whatever it starts ends by itself after two minutes.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "drive.h"

static pid_t helper;

APART static void overflow(void) {
  char *block = malloc(10);
  KEEP(block);
  block[10 + sink % 1] = 1;
  KEEP(block);
  free(block);
}

static void linger(void) {
  sleep(120);
  _exit(0);
}

__attribute__((constructor)) static void start(void) {
  if (getenv("LINGER")) linger();
  if (getenv("HELPER") && !(helper = fork())) linger();
}

APART static void spin(void) {
  for (;;) sink = 0;
}

// Returns once the daemon has left our session.
static void daemonize(int exec) {
  int ready[2];
  if (pipe2(ready, O_CLOEXEC)) abort();
  if (!fork()) {
    setsid();
    if (fork()) _exit(0);
    setenv("LINGER", "1", 1);
    if (exec) execl("/proc/self/exe", "unruly", NULL);
    close(ready[1]);
    linger();
  }
  close(ready[1]);
  char byte;
  sink = read(ready[0], &byte, 1);
  close(ready[0]);
}

static void eat(void) {
  for (int megabytes = 0; megabytes < 1024; megabytes++) {
    char *block = malloc(1 << 20);
    memset(block, 1, 1 << 20);
    KEEP(block);
  }
  linger();
}

static void litter(void) {
  mkdir("litter", 0700);
  close(creat("litter/inner", 0600));
  close(creat("litter.txt", 0600));
  chmod("litter", 0);
}

static void remove_directory(void) {
  char path[4096];
  if (getcwd(path, sizeof path)) unlink("input"), rmdir(path);
}

static void parse(const uint8_t *data, size_t size) {
  pid_t parent = getppid();
  if (helper && kill(helper, 0)) abort();
  switch (size ? data[0] : 0) {
    case 'i':
      for (int number = 1; number < 32; number++) signal(number, SIG_IGN);
      // fall through
    case 'l': spin(); break;
    case 'z': linger(); break;
    case 'n': usleep(280000); break;
    case 'p': for (;;) printf("%4000d\n", 1), fprintf(stderr, "%4000d\n", 2);
    case 's': raise(SIGSTOP); break;
    case 'm': eat(); break;
    case 'f': for (int i = 0; i < 5; i++) if (!fork()) linger(); break;
    case 'd': daemonize(0); break;
    case 'e': daemonize(1); break;
    case 'w': litter(); break;
    case 'W': remove_directory(); break;
    case 'P': if (parent > 1) kill(parent, SIGSTOP); break;
    case 'K': daemonize(1); if (parent > 1) kill(parent, SIGKILL); linger(); break;
    case 'c': for (int fd = 0; fd < 1024; fd++) close(fd); overflow(); break;
    case 'C': closefrom(0); overflow(); break;
    case 'H': overflow(); break;
  }
}
