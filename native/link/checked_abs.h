/* Put before each C file of a fuzz build. clang checks abs(INT_MIN) only from release 18 on, but
   any release checks the negations here. As they are gnu_inline, a program may define its own. */
#if __clang_major__ < 18 && !defined(__cplusplus) && !defined(__ASSEMBLER__)
#pragma clang system_header
#define SC_CHECKED extern __inline __attribute__((__gnu_inline__, __always_inline__))
SC_CHECKED int(abs)(int __x) { return __x < 0 ? -__x : __x; }
SC_CHECKED long(labs)(long __x) { return __x < 0 ? -__x : __x; }
SC_CHECKED long long(llabs)(long long __x) { return __x < 0 ? -__x : __x; }
#undef SC_CHECKED
#endif
