"""Finds the shared libraries of a build that its sanitizer cannot see into."""

import os
import re
import subprocess
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.execute.recipe import Recipe
from sidecar.oracles.base import Oracle

_LOADER_SECONDS = 20
_LISTED = re.compile(rb"^\t(?:.+? => )?(.*/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
# A runtime's interceptors stand in for these.
_UNDERSTOOD = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s))\.so")


def foreign_libraries(recipe: Recipe) -> list[str]:
    """Names those that it loads at its start, and that it needs instrumented but are not."""
    build = recipe.build
    if not (oracle := build.needs_instrumented_libraries):
        return []
    try:  # the loader follows rpaths and LD_* as in a check, and stops before any code runs
        listing = subprocess.run(
            [build.path],
            env=recipe.environment(detailed=False) | {"LD_TRACE_LOADED_OBJECTS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOADER_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        listing = b""
    if not (loaded := [Path(os.fsdecode(path)) for path in _LISTED.findall(listing)]):
        return [name for name in build.libraries if not _UNDERSTOOD.match(name)]
    return [p.name for p in loaded if not _UNDERSTOOD.match(p.name) and not _has(p, oracle)]


def _has(library: Path, oracle: Oracle) -> bool:
    try:
        elf = Elf(library)
        return oracle.is_in(elf.symbols, elf.calls_any)
    except (OSError, ValueError):
        return False
