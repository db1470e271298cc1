"""How the fuzzer runs its target, which is how a check runs a build."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

INPUT_MARK = "@@"
LIBRARY_PATH, PRELOAD = "LD_LIBRARY_PATH", "LD_PRELOAD"


@dataclass(frozen=True)
class Target:
    """The target's arguments and surroundings."""

    args: tuple[str, ...] = ()
    input_name: str = "input"  # some programs go by the file's name
    implicit_file: bool = False  # the program opens `input_name` without being told
    plain: str | None = None  # the fuzzed binary
    directory: str | None = None  # the fuzzer's working directory
    is_guess: bool = False  # that directory is
    mark: str = INPUT_MARK  # stands for the input file; another only where `args` hold a real @@

    fuzzer: Literal["afl", "libfuzzer"] | None = None
    crash_status: int | None = None  # an exit status that the fuzzer takes for a crash
    max_length: int | None = None  # to which it clips its inputs

    # A check's variables are the fuzzer's, under our own, under those stated for the target alone.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    stated: Mapping[str, str] = field(default_factory=dict, repr=False)
    unset: tuple[str, ...] = ()  # of our own
    withheld: tuple[str, ...] = ()  # secrets that it had, of which only the names are stored

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> "Target | None":
        if not fields:
            return None
        lists = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        return replace(cls(**fields), **lists)  # type: ignore[arg-type]

    @property
    def names_its_file(self) -> bool:
        return any(self.mark in word for word in self.args)
