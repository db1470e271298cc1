"""Reads the files, folders and recordings that a user names."""

import os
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


def read_files(files: Sequence[Path], warn: Callable[[str], None]) -> Iterator[Input]:
    for path in files:
        if is_recording(path):
            yield from read_inputs(path)
            continue
        try:
            yield Input(read_input(path) or b"", source_of(path))
        except ValueError as why:
            warn(f"{path} was not checked: {why}.")
