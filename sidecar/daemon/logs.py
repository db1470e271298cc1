"""Logs one line for each event, to a terminal, the journal or a file."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import structlog

from sidecar.model.text import printable

_MAX_FILE_BYTES = 8 << 20
_PRIORITIES = {"error": 3, "warning": 4, "info": 6}  # syslog's


def goes_to_journal() -> bool:
    with contextlib.suppress(OSError):
        about = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{about.st_dev}:{about.st_ino}"
    return False


class _Sink:
    """Writes the log. A full disk or a closed pipe loses a line of it, and nothing more."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError):
            if not self._path:
                print(line, file=sys.stderr, flush=True)
                return
            with self._path.open("a") as file:
                print(line, file=file)
                if file.tell() > _MAX_FILE_BYTES:
                    self._path.replace(f"{self._path}.1")

    info = warning = error = _write


def configure(path: Path | None = None, *, level: int = logging.INFO) -> None:
    journal = not path and goes_to_journal()

    def render(_: object, method: str, event: MutableMapping[str, Any]) -> str:
        words = [event.pop("event")]
        for key, value in event.items():
            text = str(value)
            words.append(f'{key}="{text}"' if " " in text else f"{key}={text}")
        lead = f"<{_PRIORITIES[method]}>" if journal else f"{time.strftime('%F %T')} {method:7} "
        return lead + printable(" ".join(words))

    structlog.configure(
        processors=[structlog.processors.format_exc_info, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Sink(path),
    )
