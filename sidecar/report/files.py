"""Writes files so that no reader, and no kill, ever meets half of one."""

import json
import os
import re
import tempfile
from pathlib import Path

from sidecar.model.errors import SetupError


def _umask() -> int:
    line = re.search(rb"(?m)^Umask:\s+(\d+)", Path("/proc/self/status").read_bytes())
    return int(line[1], 8) if line else 0o022


def write_whole(path: Path, content: bytes | str, *, via: Path | None = None) -> None:
    """Writes by rename. The unfinished file lies beside `path`, or in `via` on its file system."""
    fd, unfinished = tempfile.mkstemp(dir=via or path.parent, prefix=".sidecar-")
    try:
        with open(fd, "wb") as file:
            os.fchmod(fd, 0o666 & ~_umask())
            file.write(os.fsencode(content))
        os.replace(unfinished, path)
    except BaseException:
        os.unlink(unfinished)
        raise


def write_json(path: Path, value: object) -> None:
    write_whole(path, json.dumps(value, indent=2) + "\n")


def write_for_user(path: Path, content: bytes) -> None:
    """Writes to a file that the user named, which may be a link, a pipe or a device."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            write_whole(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Give -o another file.") from error


class TreeWriter:
    """Writes inside OUT, and never makes OUT again once somebody has removed it."""

    def __init__(self, out: Path, scratch: Path) -> None:
        self._out = out
        self._scratch = scratch

    def folder(self, path: Path) -> None:
        if path.is_dir():
            return
        for depth in reversed(range(len(path.relative_to(self._out).parts))):
            (path, *path.parents)[depth].mkdir(exist_ok=True)

    def file(self, path: Path, content: bytes | str) -> None:
        """Writes a file. One that already has the content keeps its time, which tools go by."""
        content = os.fsencode(content)
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        self.folder(path.parent)
        self.folder(self._scratch)
        write_whole(path, content, via=self._scratch)
