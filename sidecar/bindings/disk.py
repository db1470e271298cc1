"""How much of the disk must be free for each kind of work.

The owed log stops growing first. Checks go on below that, since they are what frees the log, and
stop while a target could still write its files.
"""

import errno
import os
import tempfile
from pathlib import Path

FOR_LOGGING = 32 << 20
FOR_CHECKS = 8 << 20
FOR_ANYTHING = 1 << 20

_SMALL_DISK = 256 << 20  # below this size, the reserves shrink with the disk
_PROBE = bytes(16 << 10)


def has_room(folder: Path, reserve: int, wanted: int = 0) -> bool:
    """Tells whether `wanted` bytes fit on top of the reserve. Unknown space counts as enough."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return True
    if disk.f_files and not disk.f_favail:
        return False
    free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
    return free - wanted >= reserve * min(disk.f_blocks * disk.f_frsize / _SMALL_DISK, 1)


def require_room(folder: Path) -> None:
    if not has_room(folder, FOR_CHECKS):
        raise OSError(errno.ENOSPC, "Too little space left for checks", str(folder))


def require_writable(scratch: Path) -> None:
    """Raises OSError if a target could not write its files. Only a write reveals a quota."""
    for folder in {str(scratch), "/tmp", os.environ.get("TMPDIR") or "/tmp"}:
        try:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(_PROBE)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(error.errno, error.strerror, folder) from error
