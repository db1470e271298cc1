// Ways to change the state of a process, and `look`, which describes all of that state.
// tests/support/stateful.py makes programs of them. No description holds an address or a pid.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <xmmintrin.h>

#define PAGE 4096
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char said[1 << 16], home[4096], *early, *reserve, *block, *mapped, *first_break;
static char zeroes[600 * PAGE], other_stack[1 << 16], words[3 * PAGE] = "start";
static char vast[8 << 20];
static __thread int own_to_thread = 7;
static size_t said_size;
static int table = -1;
static volatile int handled;
static int has_hole;  // in `early`, which a later mapping may or may not fill

static void say(const char *format, ...) {
  va_list more;
  va_start(more, format);
  said_size += vsnprintf(said + said_size, sizeof said - said_size, format, more);
  va_end(more);
  if (said_size > sizeof said - 4096) said_size = 0;
}

static char *page(int protection, int count) {
  return mmap(NULL, count * PAGE, protection, ANONYMOUS, -1, 0);
}

static void prepare(const char *program) {
  early = memset(page(RW, 8), 'e', 4 * PAGE);
  reserve = page(PROT_NONE, 8);
  block = memset(malloc(100), 'b', 100);
  table = open(program, O_RDONLY);
  lseek(table, 100, SEEK_SET);
  first_break = sbrk(0);
  if (!getcwd(home, sizeof home)) abort();
}

// By system calls, which fail where an access would fault, and which no sanitizer sees.
static void say_page(char *address) {
  int ends[2] = {0};
  char byte = 0;
  if (pipe(ends)) return;
  if (syscall(1, ends[1], address, 1) != 1) {
    say("none ");
  } else {
    int is_writable = syscall(0, ends[0], address, 1) == 1;
    syscall(1, ends[1], address, 1), syscall(0, ends[0], &byte, 1);
    say("%d%s ", byte, is_writable ? "w" : "r");
  }
  close(ends[0]), close(ends[1]);
}

static void look(void) {
  long sum = 0;
  for (size_t i = 0; i < sizeof zeroes; i += PAGE) sum += zeroes[i];
  for (size_t i = 0; i < sizeof vast; i += 1 << 20) sum += vast[i];
  say("\ndata %ld %s %d %d %c, pages ", sum, words, words[PAGE], own_to_thread, block[99]);
  for (int i = 0; i < 8; i++) {
    if (i != 3 || !has_hole) say_page(early + i * PAGE);
    say_page(reserve + i * PAGE);
  }
  if (mapped) say_page(mapped);
  say("break %td ", (char *)sbrk(0) - first_break);
  say_page((char *)sbrk(0) + PAGE);

  say("descriptors");
  for (int fd = 0; fd < 40; fd++) {
    int flags = fcntl(fd, F_GETFD);
    if (flags >= 0) say(" %d:%d:%o", fd, flags, fcntl(fd, F_GETFL));
  }
  char folder[4096] = "";
  mode_t mask = umask(0);
  umask(mask);
  say(", offset %ld, at home %d, umask %o, variable %d, signals", (long)lseek(table, 0, SEEK_CUR),
      getcwd(folder, sizeof folder) && !strcmp(folder, home), mask, !!getenv("CHANGED"));

  sigset_t blocked = {0}, pending = {0};
  sigprocmask(SIG_BLOCK, NULL, &blocked), sigpending(&pending);
  for (int i = 1; i < 32; i++) {
    struct sigaction action = {0};
    sigaction(i, NULL, &action);
    int kind = action.sa_handler == SIG_DFL ? 0 : action.sa_handler == SIG_IGN ? 1 : 2;
    say(" %d%d%d%d", kind, sigismember(&action.sa_mask, SIGSEGV), sigismember(&blocked, i),
        sigismember(&pending, i));
  }
  stack_t stack = {0};
  struct itimerval real = {0}, profile = {0};
  struct rlimit files = {0};
  char name[17] = "";
  sigaltstack(NULL, &stack), getitimer(ITIMER_REAL, &real), getitimer(ITIMER_PROF, &profile);
  getrlimit(RLIMIT_NOFILE, &files), prctl(PR_GET_NAME, name);
  say(", handled %d, stack %d %d, timers %d %d, limit %lu, rounding %x %x, name %s", handled,
      stack.ss_sp == other_stack, stack.ss_flags, real.it_value.tv_sec > 0,
      profile.it_value.tv_sec > 0, files.rlim_cur, fegetround(), _mm_getcsr() & ~0x3f, name);
}

static void count(int signal) { handled++; }
static void note_stack(int signal) { handled += 10 + ((char *)__builtin_frame_address(0) - other_stack + 0ul < 1 << 16); }
static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, 1); }
static void *in_thread(void *unused) { return zeroes[0] = 9, NULL; }

static void handle(int signal, void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, NULL);
}

static int descend(int depth) {
  volatile char frame[2000];
  frame[0] = frame[1999] = depth;
  return depth ? descend(depth - 1) + frame[0] : 0;
}

static void say_file(const char *name) {
  char text[16] = "";
  int fd = open(name, O_RDONLY);
  say("file %zd %s ", read(fd, text, sizeof text - 1), text);
  close(fd);
}

// Each CHANGE names why it goes to a fork, or has `none`.
#define CHANGE(name, reason) static void name(void)

CHANGE(write_data, none) { zeroes[5 * PAGE]++, words[0]++, words[PAGE]++, own_to_thread++; }
CHANGE(write_much, none) { memset(zeroes, 1, sizeof zeroes); }
CHANGE(write_vast, none) { memset(vast, 1, sizeof vast); }
CHANGE(write_heap, none) { block[99]++, memset(malloc(50000), 1, 50000); }
CHANGE(write_large, none) { free(memset(malloc(3 << 20), 1, 3 << 20)); }
CHANGE(write_early, none) { early[0]++, early[7 * PAGE]++; }
CHANGE(write_by_call, none) { say("%zd ", pread(table, zeroes + 20 * PAGE - 2, 3 * PAGE, 0)); }
CHANGE(use_stack, none) { say("%d ", descend(200)); }
CHANGE(set_variable, none) { setenv("CHANGED", "1", 1); }
CHANGE(protect, none) { mprotect(early + PAGE, PAGE, PROT_READ); }
CHANGE(hide, none) { mprotect(early + 2 * PAGE, PAGE, PROT_NONE); }
CHANGE(protect_and_open, none) {
  mprotect(early, PAGE, PROT_READ), mprotect(early, PAGE, RW), early[0] = 'o';
}
CHANGE(unmap, none) {
  if (has_hole++) return;
  munmap(early + 3 * PAGE, PAGE), early[0] = 'u', say_page(early + 3 * PAGE);
}
CHANGE(drop, none) { madvise(early, PAGE, MADV_DONTNEED); }
CHANGE(map_over, none) { mmap(early, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0); }
CHANGE(open_reserve, none) { mprotect(reserve, 2 * PAGE, RW), reserve[PAGE]++; }
CHANGE(map, none) { say("%d ", (mapped = page(RW, 2))[0]++); }
CHANGE(map_file, none) { mapped = mmap(NULL, PAGE, RW, MAP_PRIVATE, table, 0), mapped[0]++; }
CHANGE(remap, none) {
  char *old = memset(page(RW, 1), 'r', PAGE);
  mapped = mremap(old, PAGE, 40 * PAGE, MREMAP_MAYMOVE);
}
CHANGE(remap_early, memory) { mapped = mremap(early + 4 * PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE); }
CHANGE(grow_break, none) { say("%d ", ((char *)sbrk(3 * PAGE))[2 * PAGE]++); }
CHANGE(grow_break_far, none) { say("%d ", ((char *)sbrk(5 << 20))[4 << 20]++); }
CHANGE(move_break_twice, none) {
  memset(sbrk(3 * PAGE), 0, 3 * PAGE), ((char *)sbrk(0))[-1] = 1, sbrk(-3 * PAGE);
  say("%d ", ((char *)sbrk(3 * PAGE))[3 * PAGE - 1]);
}

CHANGE(open_file, none) { say("%d ", open("/dev/zero", O_RDONLY)); }
CHANGE(close_output, none) { close(1); }
CHANGE(replace_table, none) { dup2(open("/dev/null", O_RDONLY), table); }
CHANGE(copy_table, none) { dup2(table, 30), fcntl(table, F_SETFD, FD_CLOEXEC); }
CHANGE(close_all, none) { closefrom(3); }
CHANGE(read_table, none) { say("%zd ", read(table, words + 100, 10)); }
CHANGE(change_folder, none) { say("%d ", chdir("/")); }
CHANGE(change_umask, none) { umask(077); }

CHANGE(make_temporary, none) {
  char name[] = "temporaryXXXXXX";
  int fd = mkstemp(name);
  if (fd < 0) return;
  say("%zd ", write(fd, "abc", 3)), close(fd), say_file(name), unlink(name);
}
CHANGE(replace_file, none) {
  int fd = open("new", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  say("%zd ", write(fd, "def", 3)), close(fd), rename("new", "kept"), say_file("kept");
}
CHANGE(lock_and_thread, thread) {
  pthread_t thread;
  int fd = open("lock", O_WRONLY | O_CREAT | O_EXCL, 0600);
  say("locked %d ", fd >= 0), close(fd);
  pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL), unlink("lock");
}
CHANGE(leave_own_folder, file) {
  char name[32];
  snprintf(name, sizeof name, "work.%d", getpid());
  say("made %d ", mkdir(name, 0700));
}
CHANGE(spool_and_thread, thread) {
  pthread_t thread;
  for (int i = 0; i < 2; i++) {  // a new file, and one that is empty the next time
    const char *name = i ? "queue" : "spool";
    int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    say("%zd ", write(fd, "ab", 2)), close(fd), say_file(name);
  }
  pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
  say("%d %d ", unlink("spool"), truncate("queue", 0));
}
CHANGE(start_program, process) { say("%x ", system("exit 3")); }
CHANGE(start_child, process) {
  int status = 0;
  if (!fork()) _exit(words[0]);
  wait(&status), say("%x ", status);
}
CHANGE(read_maps, proc) { close(open("/proc/self/maps", O_RDONLY)); }
CHANGE(nap, wait) { usleep(100); }
CHANGE(set_name, call) { prctl(PR_SET_NAME, "other"); }
CHANGE(set_limit, limit) { setrlimit(RLIMIT_NOFILE, &(struct rlimit){1000, 1000}); }

CHANGE(set_handler, none) { handle(SIGUSR1, count, 0), raise(SIGUSR1); }
CHANGE(set_handler_once, none) { handle(SIGURG, count, SA_RESETHAND), raise(SIGURG); }
CHANGE(ignore, none) { signal(SIGPIPE, SIG_IGN), handle(SIGSYS, count, 0); }
CHANGE(block_all, none) {
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL), raise(SIGTERM), zeroes[9 * PAGE]++;
}
CHANGE(set_stack, none) {
  sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
  handle(SIGUSR2, note_stack, SA_ONSTACK), raise(SIGUSR2);
}
CHANGE(recover_from_fault, none) {
  sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
  handle(SIGSEGV, recover, SA_ONSTACK | SA_RESETHAND);
  if (!sigsetjmp(recovery, 1)) *(volatile char *)(reserve + 7 * PAGE) = 1;
  handled += 100;
}
CHANGE(set_timers, none) {
  alarm(100), setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {100}}, NULL);
}
CHANGE(round_up, none) { fesetround(FE_UPWARD), _mm_setcsr(_mm_getcsr() | 0x8000); }
CHANGE(spend_time, none) {
  say("fresh %d ", clock() < CLOCKS_PER_SEC / 5);
  for (clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;) continue;
}

CHANGE(use_after_unmap, none) {
  volatile char *gone = page(RW, 1);
  gone[0] = 1, munmap((void *)gone, PAGE), say("%d ", gone[0]);
}
CHANGE(use_early_after_unmap, crash) { munmap(early, PAGE), say("%d ", *(volatile char *)early); }
CHANGE(write_after_protect, crash) { mprotect(early, PAGE, PROT_READ), *(volatile char *)early = 1; }
CHANGE(give_up, none) { abort(); }

// Leaves what was said in a file that is named after the input.
static void report(const char *folder, const char *input) {
  char path[4200];
  snprintf(path, sizeof path, "%s/%s", folder, input);
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (write(fd, said, said_size) < 0) abort();
}
