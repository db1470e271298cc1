"""Copies a source tree so that a build in the copy starts afresh and cannot reach the original."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from sidecar.model.campaign import Campaign, Harnesses
from sidecar.project import record

LONG_AGO = 86400  # the time that an earlier build's products get, so that make replaces them

_PRODUCTS = (".o", ".a", ".lo", ".la", ".gch", ".pch")
# They hold the original's paths, or another compiler's answers.
_CONFIGURED = {"CMakeCache.txt", "CMakeFiles", "config.cache", "meson-private"}
_GENERATED = ("Makefile", "build.ninja")
_DESCRIPTIONS = ("CMakeLists.txt", "meson.build", "configure", "configure.ac")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _is_ours(folder: Path) -> bool:
    marks = (folder / record.FILE, Campaign(folder).store, Harnesses(folder).file)
    return any(map(os.path.exists, marks))


def _is_build_folder(folder: Path) -> bool:
    def has(*names: str) -> bool:
        return any(os.path.exists(folder / name) for name in names)

    return has("CMakeCache.txt", "meson-private") and not has(*_DESCRIPTIONS)


def is_left_out(path: Path) -> bool:
    """Tells whether a file or folder is ours, or has come from configuring a build."""
    is_generated = path.name in _GENERATED and (path.parent / "CMakeFiles").exists()
    if path.name in _CONFIGURED or is_generated:
        return True
    return path.is_dir() and (_is_ours(path) or _is_build_folder(path))


def redirect(text: str, places: Mapping[str, Path]) -> str:
    """Leads each path in a command or a script that starts with one of `places` to its new one."""
    new = {name: str(path) for name, path in places.items()}
    new |= {k.replace(" ", "\\ "): v.replace(" ", "\\ ") for k, v in new.items() if " " in k}
    either = "|".join(map(re.escape, sorted(new, key=len, reverse=True)))
    start = rf"(?:(?<![\w/.-])|(?<=-[A-Za-z]))(?:{either})(?![\w.-])"
    return re.sub(start, lambda found: new[found[0]], text)


def copy_tree(source: Path, copy: Path) -> None:
    """Copies `source`, which is a real path, less our own folders and CMake's and Meson's."""

    def copy_folder(folder: Path) -> None:
        (copy / folder.relative_to(source)).mkdir(parents=True)
        for path in folder.iterdir():
            target = copy / path.relative_to(source)
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                inside = real.is_relative_to(source)
                target.symlink_to(os.path.relpath(real, folder) if inside else real)
            elif is_left_out(path):
                continue
            elif path.name == "objects" and ".git" in path.parts and (folder / "HEAD").exists():
                (target / "info").mkdir(parents=True)  # git then reads the original's
                (target / "info/alternates").write_bytes(os.fsencode(path))
            elif path.is_dir():
                copy_folder(path)
            elif path.is_file() and path != source / ".git":  # a worktree's shares its index
                shutil.copy2(path, target)
                if path.suffix in _PRODUCTS or is_elf(target):
                    os.utime(target, (LONG_AGO, LONG_AGO))

    copy_folder(source)
