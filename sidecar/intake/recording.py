"""Records every execution of a campaign as msgpack maps. docs/reference.md has the format."""

import contextlib
import errno
import fcntl
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgpack

from sidecar.bindings import disk
from sidecar.model.errors import SetupError, explain
from sidecar.model.text import printable
from sidecar.model.work import Execution, Input, Status

FORMAT_VERSION = 1
_NAME = "fuzz-sidecar recording"
_HEADER = msgpack.packb({"format": _NAME, "version": FORMAT_VERSION})
_MAGIC: bytes = msgpack.packb("format") + msgpack.packb(_NAME)
_STATUS_NAMES = [status.name.lower() for status in Status]


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1 + len(_MAGIC))[1:] == _MAGIC


def _damaged(path: Path) -> SetupError:
    return SetupError(f"The recording {path} is damaged. It was left as it is; use another file.")


def _maps(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Yields the header and then each whole record, with the offset at which it ends."""
    with path.open("rb") as file:
        unpacker = msgpack.Unpacker(file, max_buffer_size=64 << 20)
        try:
            header: dict[str, Any] = next(unpacker, {})
            version = header.get("version") if isinstance(header, dict) else None
            if not isinstance(version, int):
                raise _damaged(path)
            if version > FORMAT_VERSION:
                raise SetupError(
                    f"{path} is a recording of format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade fuzz-sidecar."
                )
            yield header, unpacker.tell()
            for record in unpacker:
                if not isinstance(record, dict) or not isinstance(record.get("input"), bytes):
                    raise _damaged(path)
                yield record, unpacker.tell()
        except (ValueError, msgpack.UnpackException) as error:
            raise _damaged(path) from error


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the records, without a last one that a kill cut short."""
    return (record for record, _ in itertools.islice(_maps(path), 1, None))


def read_inputs(path: Path) -> Iterator[Input]:
    for number, record in enumerate(read_records(path)):
        yield Input(record["input"], printable(f"{path}#{number}"))


class Recorder:
    """Starts a recording, or appends to an existing one."""

    def __init__(self, path: Path) -> None:
        self.fault = False  # the last batch was not written
        self.last_fault: str | None = None
        self._path, remedy = path, "Give --record another file."
        try:
            with contextlib.ExitStack() as undo:
                # O_NONBLOCK, or a FIFO would hang the daemon here.
                self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o666)
                undo.callback(self.close)
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._length = 0
                if path.stat().st_size:
                    if not is_recording(path):
                        raise SetupError(f"{path} exists and is not a recording. {remedy}")
                    self._length = max(end for _, end in _maps(path))
                os.ftruncate(self._fd, self._length)
                if not self._length:
                    self._write(_HEADER)
                undo.pop_all()
        except BlockingIOError as error:
            raise SetupError(f"Another campaign is recording to {path}. {remedy}") from error
        except OSError as error:
            raise SetupError(f"Cannot record to {path}: {error.strerror}. {remedy}") from error

    def _write(self, data: bytes) -> None:
        """Appends all of `data` or nothing."""
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._fd, data[written:], self._length + written)
        except OSError:
            os.ftruncate(self._fd, self._length)
            raise
        self._length += written

    def add(self, executions: Sequence[Execution], fuzzer: str, binary_id: int) -> bool:
        """Returns False if it had to leave them out. Checks matter more than a recording."""
        packer = msgpack.Packer(autoreset=False)
        for execution in executions:
            record = {
                "fuzzer": fuzzer,
                "binary": binary_id,
                "pattern": execution.pattern,
                "rank": execution.rank,
                "status": _STATUS_NAMES[execution.status],
                "bitmap": execution.bitmap,
                "input": execution.input,
            }
            packer.pack(record)
        data = packer.bytes()
        try:
            if not disk.has_room(self._path, 2 * disk.FOR_LOGGING, len(data)):
                raise OSError(errno.ENOSPC, "Its disk is nearly full")
            self._write(data)
            self.fault = False
        except OSError as error:
            error.filename = self._path
            self.fault, self.last_fault = True, printable(explain(error))
        return not self.fault

    def close(self) -> None:
        os.close(self._fd)
