"""Reads the log of a build that failed, and names the likely remedy."""

import re

_ERROR = re.compile(r"(?i)\berror\b|\*\*\*|undefined reference|not found|No such file")
_NO_LIBCXX = "Leave libc++ out with --no-libcxx, and Valgrind will sort out MSan's false bugs."
_INSTALL = r"Install \1, or its -dev package."

# The first that fits holds. A remedy may quote its pattern's groups.
_REMEDIES = {
    r"sidecar-c(?:c|\+\+): (.+)": r"\1",
    r"No space left on device": "Make room on the disk, or give -o a folder on another.",
    r"libclang_rt\.\S+.*No such file|'(?:fuzzer|sanitizer)/\w+\.h' file not found": (
        "Install the compiler's runtimes. On Debian: apt-get install libclang-rt-19-dev "
        "libclang-rt-dev"
    ),
    r"\./(configure|autogen\.sh|bootstrap): (?:not found|No such file)": (
        r"There is no \1 here. Run this from the project's top folder, or begin with "
        "`autoreconf -fi &&`."
    ),
    r"([\w.+/-]+): Permission denied": r"Run `chmod +x \1`, or start it with its interpreter.",
    r"(?m)([\w.+/-]+): (?:command )?not found$|make.*: ([\w.+-]+): No such file": (
        r"Install \1\2, or correct its name."
    ),
    r"No targets specified and no makefile": (
        "There is no Makefile. Give all the steps, as in: -- sh -c './configure && make'"
    ),
    r"Error: (?:could not load cache|\S+ is not a directory)|loading 'build\.ninja'": (
        "Each build starts without CMake's or Meson's folder, so give the configure step too."
    ),
    r"'(bits|ext|tr1)/[^']+' file not found|undefined .*(?:std::__1::|St3__1)": (
        f"It needs libstdc++, or a library that was built with that. {_NO_LIBCXX}"
    ),
    r"fatal error: '([^']+)' file not found": r"Install the -dev package that has \1.",
    r"cannot find -l([\w+.-]+)": r"Install the -dev package of lib\1.",
    r"Could NOT find (\S+)": _INSTALL,
    r"No package '([^']+)' found": _INSTALL,
    r"ERROR: (?:Dependency|Program) [\"']([^\"']+)[\"'] not found": _INSTALL,
    r"(?:undeclared|undefined).*__AFL_(?:LOOP|INIT|FUZZ)|__AFL_FUZZ_INIT": (
        "Only afl-cc has the __AFL_ macros. Put them under #ifdef __AFL_HAVE_MANUAL_CONTROL."
    ),
    r"undefined (?:reference to .|symbol: )main\b": (
        "A harness has no main. Link it with $LIB_FUZZING_ENGINE or -fsanitize=fuzzer."
    ),
    r"multiple definition of .main\b|duplicate symbol: main\b": (
        "A program with a main is linked with the fuzzing engine. Link only harnesses with it."
    ),
    r"(?:ERROR|WARNING): (\w+Sanitizer)": (
        r"A program that the build itself runs stopped with a report from \1. Mend that, or "
        "build only the targets that you fuzz."
    ),
    r"unknown argument:? '([^']+)'|unsupported option '([^']+)'": (
        r"clang does not know \1\2. Take it out of the project's flags."
    ),
}


def excerpt(log: str, lines: int = 15) -> str:
    """Returns a log's end, and its first error too if parallel jobs have pushed that out."""
    every = log.rstrip().splitlines()
    first = next((line for line in every[:-lines] if re.search(r"\berror:", line)), None)
    has_own = any("error:" in line for line in every[-lines:])
    shown = [first, "…", *every[-lines:]] if first and not has_own else every[-lines:]
    return "\n".join(line[:300] for line in shown)


def remedy(log: str, kind: str, *, others_worked: bool, has_libcxx: bool) -> str:
    # From the last complaints alone, since configure prints many that do no harm.
    complaints = "\n".join(line[:1000] for line in log.splitlines()[-200:])
    for part in (excerpt(log), "\n".join(filter(_ERROR.search, complaints.splitlines()))):
        for pattern, advice in _REMEDIES.items():
            if found := re.search(pattern, part):
                return found.expand(advice)
    if not others_worked:
        return "Make sure that the command builds the project by itself, with CC=clang."
    if has_libcxx:
        return f"The project may not build with libc++. {_NO_LIBCXX}"
    if kind == "fuzz":
        return "afl-cc may drive too old a clang for it. Try --engine libfuzzer."
    return f"Mend what the log shows, or leave this build out with --without {kind}."
