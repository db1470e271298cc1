"""A small source tree with every build system, as a user's project."""

import shutil

from support.commands import Shell
from support.programs import TARGETS

BUG = b"R."
KEY = b"sesame!!"


def source_tree(parent, name="records"):
    """Returns a shell in a new copy. What `sidecar` makes goes beside it."""
    shutil.copytree(TARGETS / "tree", parent / name)
    shell = Shell((parent / name).resolve())
    shell.out = shell.folder.parent / "out"
    return shell


def state_of(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }
