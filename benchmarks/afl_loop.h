// afl-cc's __AFL_LOOP, for builds that clang makes alone and that are linked with AFL++'s runtime.
int __afl_persistent_loop(unsigned rounds);
__attribute__((used, retain)) static const char persistent_mark[] = "##SIG_AFL_PERSISTENT##";
#define __AFL_LOOP __afl_persistent_loop
