"""The shared libraries that a build loads, and which of them MSan cannot see into."""

import os
import re
import subprocess
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.execution.process import base_environment
from sidecar.model.build import Build

_LOADER_SECONDS = 20
_LISTED = re.compile(rb"^\t(?:.+? => )?(.*/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
# MSan's interceptors stand in for these.
_UNDERSTOOD = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s))\.so")


def foreign_libraries(build: Build) -> list[str]:
    """The names of those that an MSan build loads at its start, and whose writes it may not see."""
    if "msan" not in build.sanitizers:
        return []
    loaded = _loaded(build)
    doubtful = (path for path in loaded if not _UNDERSTOOD.match(path.name))
    names = [path.name for path in doubtful if not _is_instrumented(path)]
    return [name for name in (names if loaded else build.libraries) if not _UNDERSTOOD.match(name)]


def _loaded(build: Build) -> list[Path]:
    """Empty if the loader does not tell. It follows rpaths and LD_* as in a check, and stops before
    any of the program's code runs."""
    try:
        listing = subprocess.run(
            [build.path],
            env=base_environment(build, os.environ) | {"LD_TRACE_LOADED_OBJECTS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOADER_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [Path(os.fsdecode(path)) for path in _LISTED.findall(listing)]


def _is_instrumented(library: Path) -> bool:
    """Each instrumented object file calls this from a constructor."""
    try:
        return "__msan_init" in Elf(library).symbols
    except (OSError, ValueError):
        return False
