"""Finds the shared libraries that are part of a build, and those that its sanitizer cannot see."""

import contextlib
import functools
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from sidecar.bindings.elf import Elf
from sidecar.execute.recipe import Recipe
from sidecar.model.build import file_stamp
from sidecar.model.target import PRELOAD
from sidecar.oracles import ORACLES

_LOADER_SECONDS = 20
_LISTED = re.compile(rb"^\t(?:.+? => )?(.*/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
_SANITIZERS = "|".join(ORACLES)
# A runtime's interceptors stand in for these, or they are the runtime.
_UNDERSTOOD = re.compile(
    rf"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|{_SANITIZERS}|clang_rt.*|sidecar-.*))\.so"
)
_CXX = re.compile(r"lib(stdc\+\+|c\+\+|c\+\+abi|unwind)\.so")
# Functions of the C library that write to their caller's memory, and may have no interceptor.
_UNSEEN = re.compile(
    r"arc4random_buf|explicit_bzero|(str|wcs)lc(py|at)|statx|getdents64|fgetws|getcontext"
    r"|mbrtoc\d+|c\d+rtomb|n?ftw(64)?|fts(64)?_read|__isoc23_\w+|strfrom[dfl]|strfmon"
)
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


class Library(NamedTuple):
    path: Path
    stamp: tuple[int, ...]
    fingerprint: str = ""  # empty if it cannot be read
    sanitizers: frozenset[str] = frozenset()
    is_for_fuzzing: bool = False  # it has a fuzzer's coverage
    unseen_calls: frozenset[str] = frozenset()

    @property
    def is_own(self) -> bool:
        """Whether it is part of the build, and not of the system that the build runs on."""
        return bool(self.sanitizers) or not str(self.path).startswith(_SYSTEM_FOLDERS)


def read_libraries(paths: Iterable[Path]) -> list[Library]:
    return [_read(path, file_stamp(path)) for path in paths if not _UNDERSTOOD.match(path.name)]


@functools.lru_cache(maxsize=256)
def _read(path: Path, stamp: tuple[int, ...]) -> Library:
    is_systems_cxx = _CXX.match(path.name) and str(path).startswith(_SYSTEM_FOLDERS)
    if is_systems_cxx or path.is_relative_to("/proc") or not os.path.isfile(path):
        return Library(path, stamp)
    try:
        elf = Elf(path)
        found = (name for name, o in ORACLES.items() if o.is_in(elf.symbols, elf.calls_any))
        covered = any(name.startswith(("__afl_", "__sanitizer_cov_")) for name in elf.symbols)
        fingerprint = xxhash.xxh3_64_hexdigest(elf.content)
        return Library(path, stamp, fingerprint, frozenset(found), covered, _unseen_calls(elf))
    except (OSError, ValueError):
        return Library(path, stamp)


def _unseen_calls(elf: Elf) -> frozenset[str]:
    return frozenset(name for name, at in elf.symbols.items() if not at and _UNSEEN.fullmatch(name))


def loaded_libraries(recipe: Recipe) -> list[Library]:
    """Returns those that a build loads as it starts, less the C library and the runtimes."""
    build, variables = recipe.build, recipe.variables
    if all(map(_UNDERSTOOD.match, build.libraries)) and not variables.get(PRELOAD):
        return []
    directory = recipe.target.directory if os.path.isdir(recipe.target.directory or "") else None
    try:  # the loader follows rpaths and LD_* as in a check, and stops before any code runs
        listing = subprocess.run(
            [build.path],
            env=variables | {"LD_TRACE_LOADED_OBJECTS": "1"},
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOADER_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        listing = b""
    paths = (os.path.join(directory or "", os.fsdecode(path)) for path in _LISTED.findall(listing))
    return read_libraries(Path(os.path.abspath(path)) for path in paths)


def foreign_libraries(recipe: Recipe, libraries: Sequence[Library]) -> list[str]:
    """Names those that the build needs instrumented, but that are not, and such parts of libc."""
    if not (oracle := recipe.build.needs_instrumented_libraries):
        return []
    names = [each.path.name for each in libraries if oracle.name not in each.sanitizers]
    with contextlib.suppress(OSError, ValueError):  # it is being rebuilt
        elf = Elf(recipe.build.path)
        calls = _unseen_calls(elf).union(*(e.unseen_calls for e in libraries if e.sanitizers))
        names += (f"libc's {call}" for call in sorted(calls) if not elf.symbols.get(call))
    return names
