"""Clears what a target wrote in its working directory."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path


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
