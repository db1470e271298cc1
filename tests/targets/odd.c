// Does what forkservers and sanitizers do not expect. The first byte chooses:
//
//   H  overflows in overflow             e  calls exit(3) in give_notice
//   u  overflows an int in add           l  leaks in lose
//   v  branches on an unset value        T  overflows an int in add, and hangs
//   t  hangs, as does a newline          w  has the thread from start-up run overflow
//   x  starts itself on H                X  does so with an empty environment
//   d  leaves a worker behind, which overflows a little later
//
//   S  writes through a wild pointer in wild_write, and a handler of its own calls _exit
//   A  aborts in complain, and a handler of its own raises the signal again
//   J  as S, but the handler leaves by longjmp
//   G  touches a guard page, which its handler then opens: no fault
//
// With THREAD, a constructor starts that thread.
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "drive.h"

static sem_t posted, finished;
static sigjmp_buf recovery;
static char *guard;

APART static void overflow(void) {
  char *block = malloc(10);
  KEEP(block);
  block[10 + sink % 1] = 1;
  KEEP(block);
  free(block);
}

APART static void add(void) { sink = (int)(sink % 1 + 0x7fffffff) + (int)(sink % 1 + 1); }
APART static void wild_write(void) { *(volatile char *)(sink % 1 + 0x10000) = 1; }

APART static void lose(void) {
  void *volatile block = malloc(24);
  block = NULL;
}

APART static void use_unset(void) {
  char *block = malloc(4);
  KEEP(block);
  if (block[1]) puts("set");
  free(block);
}

APART static void give_notice(void) {
  if (!(sink % 1)) exit(3);
  sink++;
}

APART static void complain(void) {
  if (!(sink % 1)) abort();
  sink++;
}

static void leave(int number) { _exit(1); }
static void again(int number) { signal(number, SIG_DFL), raise(number); }
static void jump(int number) { siglongjmp(recovery, 1); }
static void open_guard(int number) { mprotect(guard, 4096, PROT_READ | PROT_WRITE); }

static void start_again(int keeps_environment) {
  int ends[2];
  if (pipe(ends) || write(ends[1], "H", 1) != 1) return;
  close(ends[1]), dup2(ends[0], 0), close(2);
  if (keeps_environment) execl("/proc/self/exe", "again", (char *)NULL);
  execle("/proc/self/exe", "again", (char *)NULL, (char *[]){NULL});
}

#ifdef THREAD
static void *work(void *unused) {
  for (;;) {
    while (sem_wait(&posted)) continue;
    overflow();
    sem_post(&finished);
  }
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  sem_init(&posted, 0, 0), sem_init(&finished, 0, 0);
  pthread_create(&thread, NULL, work, NULL);
}
#endif

static void parse(const uint8_t *data, size_t size) {
  switch (size ? data[0] : 0) {
    case 'H': overflow(); break;
    case 'u': add(); break;
    case 'v': use_unset(); break;
    case 'e': give_notice(); break;
    case 'l': lose(); break;
    case 'T': add();  // falls through
    case '\n':
    case 't': for (;;) pause();
    case 'w':
      sem_post(&posted);
      while (sem_wait(&finished)) continue;
      break;
    case 'x':
    case 'X': start_again(data[0] == 'x'); break;
    case 'd':
      if (!fork()) usleep(30000), overflow();
      break;
    case 'S': signal(SIGSEGV, leave), wild_write(); break;
    case 'A': signal(SIGABRT, again), complain(); break;
    case 'J':
      sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump}, NULL);
      if (!sigsetjmp(recovery, 1)) wild_write();
      break;
    case 'G':
      guard = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      sigaction(SIGSEGV, &(struct sigaction){.sa_handler = open_guard}, NULL);
      *(volatile char *)guard = 1;
      munmap(guard, 4096);
  }
  sink = 0;
}
