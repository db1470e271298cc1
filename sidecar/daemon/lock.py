"""One daemon for each campaign, whoever holds OUT/sidecar/lock, and one writer for a folder."""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError

# Somebody who only asks whether a daemon runs holds the lock for an instant.
_PATIENCE_SECONDS = 0.5


class AlreadyRunning(SetupError):
    pass


def _try(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _pid_in(fd: int) -> int:
    text = os.pread(fd, 20, 0).strip()
    return int(text) if text.isdigit() else 0


def holder(campaign: Campaign) -> int | None:
    """Returns the daemon's pid, which is 0 for one that has only just started."""
    try:
        fd = os.open(campaign.lock, os.O_RDONLY)
    except OSError:
        return None
    try:
        return None if _try(fd, fcntl.LOCK_SH) else _pid_in(fd)
    finally:
        os.close(fd)


@contextlib.contextmanager
def folder_lock(folder: Path, rival: str) -> Iterator[None]:
    """Makes a folder, and keeps a second command of the same kind out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY)
    try:
        if not _try(fd, fcntl.LOCK_EX):
            raise SetupError(f"{rival} is using {folder}. Let it end, or give -o another folder.")
        yield
    finally:
        os.close(fd)


class CampaignLock:
    def __init__(self, campaign: Campaign) -> None:
        self._path = campaign.lock
        try:
            campaign.home.mkdir(parents=True, exist_ok=True)
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            remedy = "Choose an OUT that you can write to, or run as the campaign's user."
            if error.errno == errno.EROFS and "INVOCATION_ID" in os.environ:
                remedy = "If OUT has changed, run `sidecar service install` again."
            raise SetupError(
                f"Cannot write to {campaign.home}: {error.strerror}. {remedy}"
            ) from error
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try(self._fd, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                pid = _pid_in(self._fd)
                os.close(self._fd)
                raise AlreadyRunning(
                    f"A daemon with pid {pid} already serves {campaign.out}. "
                    "Stop it first, or add fuzzers to it with `sidecar run`."
                )
            time.sleep(0.02)
        os.pwrite(self._fd, f"{os.getpid():<19}\n".encode(), 0)

    def is_in_place(self) -> bool:
        """Tells whether OUT is still there, and has not been removed or moved."""
        try:
            return os.path.samestat(os.stat(self._path), os.fstat(self._fd))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def close(self) -> None:
        os.close(self._fd)
