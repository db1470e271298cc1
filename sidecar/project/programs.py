"""Gathers what one build has made: its programs, their libraries, and the harnesses' files."""

import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.execute.scratch import sweep
from sidecar.project.tree import LONG_AGO, is_elf

_COMPANIONS = ("_seed_corpus.zip", ".dict", ".options")
_NOT_SEARCHED = {".git", "CMakeFiles", "meson-private"}
_INSTRUMENTED = ("__afl_", "__sanitizer_", "__sidecar_", "__ubsan_")


def _files(*roots: Path) -> Iterator[Path]:
    for root in roots:
        for folder, folders, names in os.walk(root):
            folders[:] = sorted(set(folders) - _NOT_SEARCHED)
            yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))


def _is_new(path: Path) -> bool:
    return path.stat().st_mtime > LONG_AGO and is_elf(path)


def new_binaries(*roots: Path) -> list[Path]:
    """Returns the ELF files that a build has made in its folders, with any compiler."""
    return [path for path in _files(*roots) if not path.is_symlink() and _is_new(path)]


def _programs(files: Sequence[Path]) -> Iterator[Path]:
    """Yields the executables that our compiler has linked."""
    for path in files:
        is_relinked = path.name.startswith("lt-") and path.parent.name == ".libs"  # by libtool
        if os.access(path, os.X_OK) and not path.is_symlink() and not is_relinked and _is_new(path):
            with contextlib.suppress(ValueError):
                elf = Elf(path)
                is_program = elf.is_native and elf.is_dynamic
                if is_program and any(name.startswith(_INSTRUMENTED) for name in elf.symbols):
                    yield path


def gather(out: Path, copy: Path, work: Path) -> dict[str, Path]:
    """Returns the files to keep by their new names, or none if there is no program.

    A build that puts programs into `out` has chosen them. Otherwise all in `copy` and `work` count.
    """
    everywhere = list(_files(copy, work, out))
    if programs := list(_programs([path for path in out.iterdir() if path.is_file()])):
        kept = {path.name: path for path in out.iterdir()}
    else:
        programs = list(_programs(everywhere))
        kept = {path.name: path for path in everywhere if path.name.endswith(_COMPANIONS)}
        uses = Counter(path.name for path in programs)
        for path in programs:
            whole = path.relative_to(copy if path.is_relative_to(copy) else work.parent).parts
            name = "-".join(part for part in whole if part != ".libs")
            kept[path.name if uses[path.name] == 1 else name] = path

    # One that came with the tree counts only if the build has made none of its name.
    shared = sorted((path for path in everywhere if ".so" in path.suffixes), key=_is_new)
    libraries = {path.name: path for path in shared}
    users = list(programs)
    for user in users:
        for name in Elf(user).libraries if is_elf(user) else ():
            if name in libraries and name not in kept:
                kept[name] = libraries[name]
                users.append(kept[name])
    return kept if programs else {}


def publish(kept: dict[str, Path], folder: Path) -> None:
    """Replaces a folder's content. A campaign that runs on it finds each file whole."""
    folder.mkdir(exist_ok=True)
    sweep(folder, {name for name, path in kept.items() if not path.is_dir()})
    for name, path in kept.items():
        if path.is_dir():
            shutil.copytree(path, folder / name, ignore_dangling_symlinks=True)
        elif path.exists():
            shutil.copy2(path, unfinished := folder / ".unfinished")
            unfinished.replace(folder / name)
