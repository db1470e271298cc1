"""What /proc says of a running fuzzer. Each answer is empty if it has gone, or is not ours."""

import contextlib
import os
from pathlib import Path


def read_text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def words_of(pid: int | str) -> list[str]:
    return read_text(Path(f"/proc/{pid}/cmdline")).split("\0")[:-1]


def variables_of(pid: int) -> dict[str, str]:
    entries = (each.partition("=") for each in read_text(Path(f"/proc/{pid}/environ")).split("\0"))
    return {name: value for name, equals, value in entries if name and equals}


def directory_of(pid: int) -> Path | None:
    try:
        return Path(os.readlink(f"/proc/{pid}/cwd"))
    except OSError:
        return None


def running(program: str) -> list[int]:
    """Returns the processes of an executable, given by its real path."""
    pids = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{name}/exe") == program:
                pids.append(int(name))
    return pids
