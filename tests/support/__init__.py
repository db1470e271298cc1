"""What the tests share: real compilers, real fuzzers and the installed command."""
