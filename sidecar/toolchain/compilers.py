"""Finds compilers. Imports only the standard library, for sidecar-cc's sake."""

import os


def _which(name: str) -> str | None:
    for folder in os.get_exec_path():
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    return None


def find_clang(*, cxx: bool = False) -> str | None:
    """clang 19, which the tests use, else the default one, else the newest."""
    name = "clang++" if cxx else "clang"
    versions = ("-19", "", *(f"-{version}" for version in range(30, 13, -1)))
    return next(filter(None, (_which(name + version) for version in versions)), None)
