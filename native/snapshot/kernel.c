#include "snapshot/kernel.h"

#include <sys/mman.h>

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

// Shared, though with nobody, since the snapshot leaves shared memory alone.
void *sc_own_memory(size_t size) {
  int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
  long memory = SC_SYS(mmap, 0, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (sc_failed(memory)) SC_SYS(exit_group, 126);
  return (void *)memory;
}

uint64_t sc_read_number(const char **text, unsigned base) {
  while (**text == ' ') ++*text;
  for (uint64_t value = 0;; ++*text) {
    unsigned letter = (unsigned char)**text;
    unsigned digit = letter >= 'a' ? letter - 'a' + 10 : letter <= '9' ? letter - '0' : base;
    if (digit >= base) return value;
    value = value * base + digit;
  }
}
