"""Copies a source tree so that a build in the copy starts afresh and cannot reach the original."""

import os
import shutil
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


def copy_tree(source: Path, copy: Path) -> None:
    """Copies `source`, which is a real path, less our own folders and CMake's and Meson's."""

    def copy_folder(folder: Path) -> None:
        (copy / folder.relative_to(source)).mkdir(parents=True)
        is_cmakes = (folder / "CMakeFiles").exists()
        for path in folder.iterdir():
            target = copy / path.relative_to(source)
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                inside = real.is_relative_to(source)
                target.symlink_to(os.path.relpath(real, folder) if inside else real)
            elif path.name in _CONFIGURED or (is_cmakes and path.name in _GENERATED):
                continue
            elif path.name == "objects" and ".git" in path.parts and (folder / "HEAD").exists():
                (target / "info").mkdir(parents=True)  # git then reads the original's
                (target / "info/alternates").write_bytes(os.fsencode(path))
            elif path.is_dir():
                if not _is_ours(path) and not _is_build_folder(path):
                    copy_folder(path)
            elif path.is_file() and path != source / ".git":  # a worktree's shares its index
                shutil.copy2(path, target)
                if path.suffix in _PRODUCTS or is_elf(target):
                    os.utime(target, (LONG_AGO, LONG_AGO))

    copy_folder(source)
