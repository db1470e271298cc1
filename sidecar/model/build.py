"""A build, and how the target is called."""

import enum
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

INPUT_MARK = "@@"


class Style(enum.IntEnum):
    """How a child takes inputs; enum sc_style in native/shim/protocol.h."""

    MAIN = 0
    HARNESS = 1
    LOOP = 2


class Driver(enum.Enum):
    """Whose `main` the binary has."""

    OWN = "own"
    LIBFUZZER = "libfuzzer"
    AFLPP = "aflpp"


@dataclass(frozen=True)
class Target:
    """What the fuzzer runs."""

    args: tuple[str, ...] = ()
    input_name: str = "input"  # some programs go by the file's name
    implicit_file: bool = False  # the program opens `input_name` without being told
    plain: str | None = None  # the fuzzed binary
    directory: str | None = None  # the fuzzer's working directory

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Target":
        """From its JSON."""
        return replace(cls(**fields), args=tuple(fields["args"]))


@dataclass(frozen=True)
class Build:
    path: Path
    name: str
    sanitizers: tuple[str, ...]  # none for a plain build
    fingerprint: str  # of the content
    stamp: tuple[int, ...]  # changes when the file does, and is cheaper to take
    style: Style = Style.MAIN
    driver: Driver = Driver.OWN
    harness: int = 0
    initialize: int = 0
    deferred: bool = False
    traps: bool = False  # UBSan without a runtime
    debug_info: bool = True
    shared_input: bool = False  # its own main reads through __AFL_FUZZ_TESTCASE_BUF
    libraries: tuple[str, ...] = ()
    light: bool = False  # ASan's instrumentation with our runtime

    @property
    def kind(self) -> str:
        """Its name, unless another build has that."""
        return "light" if self.light else next(iter(self.sanitizers), "plain")

    @property
    def finds_leaks(self) -> bool:
        return self.kind in ("asan", "lsan")

    @property
    def oversized_buffer(self) -> bool:
        return self.shared_input and self.style is not Style.HARNESS

    @property
    def needs_arguments(self) -> bool:
        return self.style is not Style.HARNESS and self.driver is Driver.OWN

    @property
    def skips_main(self) -> bool:
        """Whether its harness is called past a `main` of the user's, which may matter."""
        return self.style is Style.HARNESS and self.driver is Driver.OWN

    def fitted_to(self, target: Target) -> "Build":
        """Options mean something only to `main`."""
        has_options = target.args not in ((), (INPUT_MARK,))
        return replace(self, style=Style.MAIN) if self.skips_main and has_options else self

    def arguments(self, target: Target) -> tuple[str, ...]:
        """What replays one input by hand. Without `@@`, the input is standard input."""
        if self.shared_input:  # without afl-fuzz it reads standard input, whatever file is named
            return tuple(word.replace(INPUT_MARK, "/dev/stdin") for word in target.args)
        if self.skips_main and not target.args:  # which suits a main that wants a file, too
            return ("/dev/stdin",)
        return target.args if self.driver is Driver.OWN else (INPUT_MARK,)

    def command(self, target: Target) -> tuple[str, ...]:
        return (str(self.path), *self.arguments(target))


def file_stamp(path: Path) -> tuple[int, ...]:
    """Empty for a file that is not there."""
    try:
        about = path.stat()
    except OSError:
        return ()
    return about.st_ino, about.st_size, about.st_mtime_ns, about.st_mode
