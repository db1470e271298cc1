"""What `sidecar build` tells sidecar-cc about the build that it is part of, and what it hears back.

Imports little, for sidecar-cc's sake.
"""

import os

from sidecar.toolchain.invocation import Invocation

VARIABLE = "_SIDECAR_ORDERS"  # a folder, with these two files
FLAGS = "flags"  # each ends in NUL
USES_CXX = "uses-c++"  # exists once some C++ has been compiled

_OLD_ENGINE = "-lFuzzingEngine"
_GCC_RUNTIMES = ("-static-libasan", "-static-libubsan", "-static-liblsan")
_CHOSEN_BY_US = ("-fsanitize=", "-fsanitize-coverage=", "-fno-sanitize-recover", "-fsanitize-trap")


def write_flags(folder: str, flags: list[str]) -> None:
    with open(os.path.join(folder, FLAGS), "wb") as file:
        file.write(os.fsencode("".join(f"{flag}\0" for flag in flags)))


def as_ordered(call: Invocation) -> Invocation:
    """Returns the call with the build's flags in place of the project's own sanitizers."""
    if not (folder := os.environ.get(VARIABLE)):
        return call
    if call.compiles_cxx and not call.is_probe:
        open(os.path.join(folder, USES_CXX), "wb").close()
    with open(os.path.join(folder, FLAGS), "rb") as file:
        flags = os.fsdecode(file.read()).split("\0")[:-1]
    if call.links_libfuzzer or (call.links_program and _OLD_ENGINE in call.words):
        flags.append("-fsanitize=fuzzer")
    words = [
        word
        for word in call.words
        if word not in ("-static", "-static-pie", *_GCC_RUNTIMES, _OLD_ENGINE)
        and not word.startswith(_CHOSEN_BY_US)
    ]
    # First, or a library of the same name might be found where the project installs to.
    beside = ["-Wl,-rpath,$ORIGIN"] * call.links
    return Invocation([*beside, *words, *flags])
