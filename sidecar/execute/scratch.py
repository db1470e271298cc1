"""A check's working directory: it looks like the fuzzer's, and keeps what the target writes.

Each entry of the fuzzer's directory has a link in it. Small files are copied instead, so that a
target that rewrites one does not do so under the fuzzer's feet.
"""

import contextlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.target import Target

_LEVELS_UP = 3  # that a path with ../ may climb
_MAX_ENTRIES, _MAX_ENTRIES_ABOVE = 4096, 256  # of one folder; the oldest are taken
_MAX_COPY_BYTES, _MAX_COPIED_BYTES = 256 << 10, 2 << 20


@dataclass(frozen=True)
class Places:
    root: Path  # holds the others
    directory: Path
    input: Path

    @property
    def logs(self) -> Path:
        return self.root / "logs"


def make_places(scratch: Path, target: Target) -> Places:
    """Makes a folder in `scratch` for one executor. It never makes a removed OUT again."""
    scratch.mkdir(exist_ok=True)
    root = Path(tempfile.mkdtemp(dir=scratch, prefix=""))
    real = Path(target.directory or "/")
    above = real.parts[1:][-_LEVELS_UP:] if target.directory else ()
    directory = root.joinpath("up", *above)
    places = Places(root, directory, directory / target.input_name)
    try:
        places.logs.mkdir()
        folder, model = root / "up", real.parents[len(above) - 1] if above else real
        for name in places.input.relative_to(folder).parts:
            folder.mkdir()
            if target.directory:
                _imitate(model, folder, but=name, closely=folder.is_relative_to(directory))
            folder, model = folder / name, model / name
    except OSError:
        remove(root)
        raise
    return places


def _imitate(model: Path, folder: Path, *, but: str, closely: bool) -> None:
    entries = []
    with contextlib.suppress(OSError):  # the proof of the build tells if that matters
        for entry in os.scandir(model):
            with contextlib.suppress(OSError):
                entries.append((entry.stat(follow_symlinks=False), entry))
    entries.sort(key=lambda each: (not stat.S_ISDIR(each[0].st_mode), each[0].st_mtime_ns))
    room = _MAX_COPIED_BYTES
    for about, entry in reversed(entries[: _MAX_ENTRIES if closely else _MAX_ENTRIES_ABOVE]):
        is_data = stat.S_ISREG(about.st_mode) and not about.st_mode & 0o111
        size = max(about.st_size, 4096)
        if entry.name == but:
            continue
        # Code stays where its symbols are looked for. To close a store would drop our locks on it.
        is_data = is_data and not re.search(r"\.so\b|^store\.sqlite", entry.name)
        if closely and is_data and size <= min(_MAX_COPY_BYTES, room):
            room -= size
            with contextlib.suppress(FileNotFoundError, PermissionError):
                shutil.copy2(entry.path, folder)
        else:
            os.symlink(entry.path, folder / entry.name)


def remove(folder: Path) -> None:
    """Removes a folder, however deep or unreadable a target has made it."""
    with contextlib.suppress(OSError, RecursionError):
        shutil.rmtree(folder)
    if folder.is_dir() and not folder.is_symlink():
        script = 'chmod -R u+rwx -- "$1"; rm -rf -- "$1"'
        subprocess.run(["sh", "-c", script, "sh", folder], stderr=subprocess.DEVNULL)


def sweep(folder: Path, kept: Collection[str]) -> bool:
    """Removes all but the names in `kept`. Returns False if the folder itself is unusable."""
    try:
        entries = [entry for entry in os.scandir(folder) if entry.name not in kept]
    except OSError:
        return False
    for entry in entries:
        with contextlib.suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                remove(Path(entry.path))
            else:
                os.unlink(entry.path)
    return True
