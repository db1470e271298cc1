"""Links a taint build against libraries that are not instrumented.

DataFlowSanitizer calls NAME.dfsan for each function that it was told nothing about. The linker says
which of those are missing, and each gets a bridge to the real function, whose result has no label.
"""

import os
import re
import subprocess
import sys
import tempfile

_MISSING = re.compile(rb"(?:undefined reference to [`']|undefined [a-z]+: )([\w$.]+)\.dfsan\b")
_INDIRECTLY = "-Wl,--copy-dt-needed-entries"  # for a bridge that only a shared library needs
_BRIDGE = """
.weak {0}.dfsan
.type {0}.dfsan, @function
{0}.dfsan:
  movq __dfsan_retval_tls@gottpoff(%rip), %r11
  movq $0, %fs:(%r11)
  jmp {0}@PLT
"""


def link_with_bridges(command: list[str]) -> int:
    """Links, adding bridges until none is missing. Returns the exit status."""
    bridged: set[bytes] = set()
    with tempfile.NamedTemporaryFile("w", suffix=".s") as bridges:
        bridges.write('.section .note.GNU-stack, "", @progbits\n.text\n')
        while True:  # since lld names only twenty at a time
            bridges.flush()
            words = [command[0], bridges.name, *command[1:], "-Wl,--no-demangle"]
            done = subprocess.run(words, stderr=subprocess.PIPE, env=os.environ | {"LC_ALL": "C"})
            if b"DSO missing" in done.stderr and _INDIRECTLY not in command:
                command = [command[0], _INDIRECTLY, *command[1:]]
                continue
            missing = set(_MISSING.findall(done.stderr)) - bridged
            if not done.returncode or not missing:
                sys.stderr.buffer.write(done.stderr)
                return done.returncode
            bridged |= missing
            bridges.writelines(_BRIDGE.format(name.decode()) for name in sorted(missing))
