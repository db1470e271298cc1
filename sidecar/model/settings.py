"""Everything that a user can set, with its default. Flags and files both end here."""

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

# The settings that decide what a check shows. The store keeps them, for replays by hand.
LIMITS = ("timeout", "startup_timeout", "memory", "reuse", "proof")
DIRECTED = ("trace", "taint", "aim", "prune", "directed_cpu")

_ADDRESS = re.compile(r"(?:(?:\[(?P<six>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>\d{1,5})")
_SHELL_OPERATORS = {"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1"}


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _check_fuzzer_name(name: str) -> str:
    if name in Settings.model_fields and name != "snapshot":  # which is younger than such files
        raise ValueError("it is the name of a setting")
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("a fuzzer's name has only letters, digits, _ and -")
    return name


def _check_address(given: object) -> str:
    address = _ADDRESS.fullmatch(str(given).strip())
    if not address or int(address["port"]) > 65535:
        raise ValueError("write a port, such as 9464, or HOST:PORT")
    return address[0]


def _split(given: object) -> object:
    """Splits a command that is given as one line, quoted as for a shell."""
    words = shlex.split(given) if isinstance(given, str) else given
    if isinstance(given, str) and not _SHELL_OPERATORS.isdisjoint(given.split()):
        bare = shlex.split(given, posix=False)
        if operator := next(filter(_SHELL_OPERATORS.__contains__, bare), None):
            raise ValueError(f"no shell runs it, so {operator} means nothing; put it in a script")
    return words


def _one_or_more(given: object) -> object:
    return (given,) if isinstance(given, str) else given


def _refuse_bool(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError("it should be a number")
    return given


def _check_text(given: object) -> object:
    if isinstance(given, str) and "\0" in given:
        raise ValueError("it holds a NUL character")
    return given


def _check_path(given: object) -> object:
    if isinstance(given, str) and not given.strip():
        raise ValueError("it is empty")
    return _check_text(given)


_Number = BeforeValidator(_refuse_bool)
_List = BeforeValidator(_one_or_more)
_Path = Annotated[Path, BeforeValidator(_check_path)]
_Word = Annotated[str, BeforeValidator(_check_text)]
_Words = Annotated[tuple[_Word, ...], BeforeValidator(_split)]
_Aim = Annotated[_Word, _matching(r".+:[1-9]\d{0,8}", "write FILE:LINE, as in parser.c:120")]
_Rule = Annotated[str, _matching(r"(?s)(function|file):.+", "write function:GLOB or file:GLOB")]
_Name = _matching(r"[A-Za-z0-9_.-]{1,64}", "a name has up to 64 letters, digits, _, . and -")


class Settings(BaseModel):
    """The settings, each named as its key in a configuration file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    directory: _Path | None = None  # where relative paths start, if not in the working directory
    out: _Path
    builds: Annotated[tuple[_Path, ...], _List] = Field(min_length=1)
    args: _Words | None = None
    corpus: Annotated[tuple[_Path, ...], _List] = ()
    artifact_prefix: _Word | None = None
    fuzzers: dict[Annotated[str, AfterValidator(_check_fuzzer_name)], _Words] = {}
    snapshot: bool = False  # for those fuzzers' binaries

    jobs: Annotated[int, _Number] | None = Field(default=None, ge=1, le=1024)
    cpu: Annotated[float, _Number] | None = Field(default=None, gt=0)
    publish: Literal["wanted", "all"] = "wanted"
    check: Literal["new", "all"] = "new"
    spare: bool = True
    record: _Path | None = None

    leaks: Literal["off", "queue", "all"] = "queue"
    timeout: Annotated[int, _Number] = Field(default=2000, ge=10, le=3_600_000)  # milliseconds
    startup_timeout: Annotated[int, _Number] = Field(default=20_000, ge=10, le=3_600_000)
    memory: Annotated[int, _Number] = Field(default=2560, ge=16, le=1 << 30)  # MiB
    reuse: bool = True
    proof: bool = True

    trace: _Path | None = None
    taint: _Path | None = None
    aim: Annotated[tuple[_Aim, ...], _List] = ()
    prune: bool = True
    directed_cpu: Annotated[float, _Number] = Field(default=0.5, gt=0, le=1)

    broker: SecretStr | None = None
    campaign: Annotated[str, _Name] = "default"

    suppress: Annotated[tuple[_Rule, ...], _List] = ()
    max_backlog: Annotated[int, _Number] = Field(default=4096, ge=1)  # MiB
    metrics: Annotated[str, BeforeValidator(_check_address)] | None = None
    on_new_bug: _Words = ()

    @property
    def wants_every_execution(self) -> bool:
        return self.publish == "all" or self.check == "all" or self.record is not None

    @property
    def first_dial(self) -> str | None:
        """The SIDECAR_DIAL value: what a new ring publishes until the daemon has found it."""
        return "record" if self.record else "all" if self.wants_every_execution else None

    @property
    def metrics_address(self) -> tuple[str, int] | None:
        address = _ADDRESS.fullmatch(self.metrics or "")
        if not address:
            return None
        return address["six"] or address["host"] or "127.0.0.1", int(address["port"])

    def with_secrets(self) -> dict[str, object]:
        """Dumps the settings for another process of ours. Every other dump hides the secrets."""
        return self.model_dump() | {"broker": self.broker and self.broker.get_secret_value()}

    def differs_from(self, other: "Settings") -> list[str]:
        return [key for key, value in self if value != getattr(other, key)]

    def suppresses(self, function: str | None, file: str | None) -> bool:
        """Tells whether a rule covers a place. A file may match by any tail from a folder on."""
        for pattern in self.suppress:
            scope, _, glob = pattern.partition(":")
            if scope == "function" and function and fnmatchcase(function, glob):
                return True
            if scope == "file" and file and any(fnmatchcase(file, g) for g in (glob, f"*/{glob}")):
                return True
        return False
