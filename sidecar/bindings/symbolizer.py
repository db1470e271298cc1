"""Turns addresses into functions and lines, through one long-lived llvm-symbolizer."""

import contextlib
import functools
import glob
import json
import os
import re
import select
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from subprocess import DEVNULL, PIPE
from typing import Any

from sidecar.model.crash import Frame

_ANSWER_SECONDS = 120  # the first question makes it read all of a program's debug information
_MAX_FAILURES = 5


def find_symbolizer() -> str | None:
    """Finds the user's choice, else the newest, since an old one misreads new debug information."""
    for variable in ("SIDECAR_SYMBOLIZER", "ASAN_SYMBOLIZER_PATH"):
        if chosen := os.environ.get(variable):
            return shutil.which(chosen)
    versioned = [
        (int(version[1]), path)
        for folder in os.get_exec_path()
        for path in glob.glob(os.path.join(glob.escape(folder), "llvm-symbolizer-*"))
        if (version := re.search(r"-(\d+)$", path))
    ]
    return max(versioned)[1] if versioned else shutil.which("llvm-symbolizer")


def _question(frame: Frame) -> str:
    """Returns the request for a frame, or nothing if its module's name cannot be quoted."""
    quote = "'" if '"' in frame.module else '"'
    if not frame.module or re.search(f"[{quote}\n\0]", frame.module):
        return ""
    return f"{quote}{frame.module}{quote} {frame.offset:#x}\n"


def _start(program: str, **options: Any) -> subprocess.Popen[bytes]:
    # A clean environment: no sanitized libraries, and no debuginfod servers to wait for.
    words = [program, "--output-style=JSON", "--inlines"]
    return subprocess.Popen(words, stdout=PIPE, stderr=DEVNULL, env={}, **options)


def look_up_many(program: str, frames: Sequence[Frame]) -> Iterator[list[Frame]]:
    """Symbolizes frames of one module without a round trip for each. Ends early on a failure."""
    with tempfile.TemporaryFile() as questions:
        questions.write(os.fsencode("".join(map(_question, frames))))
        questions.seek(0)
        with _start(program, stdin=questions) as process:
            for frame, answer in zip(frames, process.stdout or (), strict=False):
                symbols = json.loads(answer.decode(errors="replace")).get("Symbol", [])
                yield [_with_symbol(frame, symbol) for symbol in symbols]


class Symbolizer:
    """A thread-safe llvm-symbolizer. It caches files, so a rebuilt program needs a new one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._failures = 0

    def look_up(self, frame: Frame) -> list[Frame]:
        """Returns the functions at a frame, inlined ones first, or on a failure the frame alone."""
        if not (question := _question(frame)):
            return [frame]
        symbols = []
        with self._lock:
            for _ in range(2):
                if self._failures >= _MAX_FAILURES:
                    break
                try:
                    answer = self._exchange(os.fsencode(question))
                    self._failures = 0
                    symbols = json.loads(answer.decode(errors="replace")).get("Symbol", [])
                    break
                except (OSError, ValueError):
                    self._failures += 1
                    self._stop()
        return [_with_symbol(frame, symbol) for symbol in symbols] or [frame]

    def _exchange(self, question: bytes) -> bytes:
        if not self._process:
            if not (program := find_symbolizer()):
                raise OSError("there is no llvm-symbolizer")
            self._process = _start(program, stdin=PIPE, bufsize=0, process_group=0)
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(question)
        waits = select.poll()
        waits.register(self._process.stdout, select.POLLIN)
        answer = b""
        while not answer.endswith(b"\n"):
            more = waits.poll(_ANSWER_SECONDS * 1000) and self._process.stdout.read(1 << 16)
            if not more:
                raise OSError("llvm-symbolizer gave no answer")
            answer += more
        return answer

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()

    def close(self) -> None:
        """Stops it for good, or a check that is under way would start one that nobody ends."""
        with self._lock:
            self._failures = _MAX_FAILURES
            self._stop()


@functools.lru_cache(maxsize=1 << 10)
def _demangle(name: str) -> str:
    """Demangles what LLVM gives up on, such as a lambda with an `auto` parameter."""
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        if program := shutil.which("c++filt"):
            answer = subprocess.check_output(
                [program, name], stderr=DEVNULL, env={}, timeout=10, process_group=0
            )
            return answer.decode(errors="replace").strip() or name
    return name


def _with_symbol(frame: Frame, symbol: dict[str, Any]) -> Frame:
    # Without a line table, the file is the name of an object file or nothing.
    described = bool(symbol.get("Line") or symbol.get("StartLine"))
    file = symbol.get("FileName") if described else None
    # It reads no file from gcc's shortest form of a declaration, which is of the commonest file.
    same_file = described and symbol.get("StartFileName") in (file, "")
    name, start = symbol.get("FunctionName") or "", symbol.get("StartAddress")
    return Frame(
        module=frame.module,
        offset=frame.offset,
        function=_demangle(name) if name.startswith("_Z") else name or None,
        file=os.path.normpath(file) if file else None,
        line=symbol.get("Line") or None,
        column=symbol.get("Column") or None,
        function_line=(symbol.get("StartLine") or None) if same_file else None,
        function_offset=int(start, 16) if start else None,
    )
