// Preloaded, it makes the kernel answer as one that lacks syscall user dispatch, or PAGEMAP_SCAN.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#ifdef WITHOUT_DISPATCH
enum { CALL = SYS_prctl, INDEX = 0, VALUE = PR_SET_SYSCALL_USER_DISPATCH };
#else
enum { CALL = SYS_ioctl, INDEX = 1, VALUE = 0xc0606610 };
#endif

__attribute__((constructor)) static void age(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[INDEX])),
      BPF_JUMP(BPF_JMP | BPF_JEQ, VALUE, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof code / sizeof *code, code};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) abort();
}
