"""Reads the files, folders and recordings that a user names."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sidecar.intake.folders import read_input
from sidecar.intake.recording import is_recording, read_inputs
from sidecar.model.errors import SetupError
from sidecar.model.text import printable
from sidecar.model.work import Input


def _walk(folder: Path) -> Iterator[Path]:
    """Yields the files below a folder, but not hidden ones, or afl-fuzz's note in crashes/."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        is_note = entry.name == "README.txt" and folder.name.startswith("crashes")
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry.path))
        elif entry.is_file() and not is_note:
            yield Path(entry.path)


def list_files(given: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in given:
        if not path.is_dir() and not path.is_file():
            what = "is not a file or a folder" if path.exists() else "does not exist"
            raise SetupError(f"The input {path} {what}. Put the target's own arguments after `--`.")
        files += _walk(path) if path.is_dir() else [path]
    if not files:
        raise SetupError(f"{given[0]} holds no files. Give files, folders of them, or a recording.")
    return files


def source_of(path: Path) -> str:
    return printable(str(path))


def by_suffix(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Groups files by what a program may take for their type, such as .png or .tar.gz."""
    groups: dict[str, list[Path]] = {}
    for path in files:
        suffix = re.search(r"(?<=.)(\.tar)?\.(?!\d+$)[A-Za-z0-9_+-]{1,8}$", path.name)
        groups.setdefault(suffix[0] if suffix else "", []).append(path)
    return groups


def read_files(files: Sequence[Path], unread: Callable[[str], None]) -> Iterator[Input]:
    for path in files:
        try:
            if is_recording(path):
                yield from read_inputs(path)
            else:
                yield Input(read_input(path) or b"", source_of(path))
        except (OSError, ValueError) as why:
            unread(f"{path} was not checked: {getattr(why, 'strerror', why)}.")
