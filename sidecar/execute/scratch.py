"""Clears what a target wrote in its working directory."""

import contextlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path


def remove(folder: Path) -> None:
    """Also the folders that the target made unreadable."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        return
    with contextlib.suppress(OSError):
        folder.chmod(0o700)
        sweep(folder, ())
        folder.rmdir()


def sweep(folder: Path, kept: Collection[str]) -> bool:
    """Remove all but the names in `kept`. Returns False if the folder itself is of no more use."""
    try:
        entries = [entry for entry in os.scandir(folder) if entry.name not in kept]
    except OSError:
        return False
    for entry in entries:
        with contextlib.suppress(OSError, RecursionError):
            if entry.is_dir(follow_symlinks=False):
                remove(Path(entry.path))
            else:
                os.unlink(entry.path)
    return True
