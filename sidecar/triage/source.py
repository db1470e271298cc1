"""The target's source text, where it is at hand and still what the binary was built from."""

import functools
import os
import stat

_MAX_BYTES = 32 << 20


@functools.lru_cache(maxsize=16)
def _read(path: str, _modified_ns: int) -> tuple[str, ...]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return tuple(line.rstrip("\n") for line in file)


def source_lines(file: str | None, module: str) -> tuple[str, ...]:
    """Empty if the file is missing, or was changed after `module` was built."""
    try:
        about = os.stat(file or "")
        fit = stat.S_ISREG(about.st_mode) and about.st_size <= _MAX_BYTES
        if fit and about.st_mtime_ns <= os.stat(module).st_mtime_ns:
            return _read(file, about.st_mtime_ns)
    except (OSError, ValueError):
        pass
    return ()
