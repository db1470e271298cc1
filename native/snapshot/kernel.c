#include "snapshot/kernel.h"

#include <linux/audit.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define BY_USER_DISPATCH 2  // an si_code of SIGSYS
#define HAS_RESTORER 0x04000000

extern const char sc_untrapped_start[], sc_untrapped_end[];

// An unwinder knows a signal's frame by the very bytes of sc_sigreturn, if they have no unwind
// data.
__asm__(".text\n"                                                             //
        SC_LABEL(sc_untrapped_start) SC_LABEL(sc_syscall)                     //
        "  mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"  //
        "  mov %r8, %r10; mov %r9, %r8; mov 8(%rsp), %r9\n"                   //
        "  syscall; ret\n"                                                    //
        SC_LABEL(sc_sigreturn)                                                //
        "  movq $15, %rax; syscall; ud2\n"                                    //
        SC_LABEL(sc_untrapped_end));

__asm__(".text\n"                                                               //
        SC_LABEL(sc_detour)                                                     //
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"  //
        "  mov %rsp, (%rdi)\n"                                                  //
        SC_LABEL(sc_return_again)                                               //
        "  mov (%rdi), %rbx; mov %rsi, %rsp; xor %ebp, %ebp\n"                  //
        "  call *%rdx\n"                                                        //
        "  mov %rbx, %rsp\n"                                                    //
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");

bool sc_trap_calls(volatile char *selector) {
  return !SC_SYS(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, sc_untrapped_start,
                 sc_untrapped_end - sc_untrapped_start, selector);
}

bool sc_is_trapped_call(const siginfo_t *info) {
  return info->si_code == BY_USER_DISPATCH && info->si_arch == AUDIT_ARCH_X86_64;
}

struct sc_call sc_trapped_call(const siginfo_t *info, ucontext_t *context) {
  const greg_t *r = context->uc_mcontext.gregs;
  return (struct sc_call){info->si_syscall,
                          {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]},
                          (uintptr_t)r[REG_RIP],
                          context};
}

struct sc_action sc_engine_action(sc_handler *function, unsigned long flags) {
  return (struct sc_action){function, flags | SA_SIGINFO | HAS_RESTORER, sc_sigreturn, ~0ul};
}

// Shared, though with nobody, since the snapshot leaves shared memory alone.
void *sc_own_memory(size_t size) {
  int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
  long guard = SC_SYS(mmap, 0, sc_round_up(size, SC_PAGE) + 2 * SC_PAGE, PROT_NONE, flags, -1, 0);
  char *memory = (char *)guard + SC_PAGE;
  if (sc_failed(guard) || SC_SYS(mprotect, memory, size, PROT_READ | PROT_WRITE)) {
    SC_SYS(exit_group, 126);
  }
  return memory;
}

uint64_t sc_read_number(const char **text, unsigned base) {
  while (**text == ' ') ++*text;
  for (uint64_t value = 0;; ++*text) {
    unsigned digit = sc_digit(**text);
    if (digit >= base) return value;
    value = value * base + digit;
  }
}
