"""Everything that a user can set, with its default. Flags and files both end here."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

# The settings that decide what a check shows. The store keeps them, for replays by hand.
LIMITS = ("timeout", "startup_timeout", "memory", "reuse")


def _check_suppression(pattern: str) -> str:
    scope, _, glob = pattern.partition(":")
    if scope not in ("function", "file") or not glob:
        raise ValueError("write function:GLOB or file:GLOB")
    return pattern


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    out: Path
    builds: tuple[Path, ...] = Field(min_length=1)
    args: tuple[str, ...] | None = None
    corpus: tuple[Path, ...] = ()
    artifact_prefix: str | None = None

    jobs: int | None = Field(default=None, ge=1, le=1024)
    cpu: float | None = Field(default=None, gt=0)
    publish: Literal["wanted", "all"] = "wanted"
    check: Literal["new", "all"] = "new"
    spare: bool = True
    record: Path | None = None

    leaks: Literal["off", "queue", "all"] = "queue"
    timeout: int = Field(default=2000, ge=10, le=3_600_000)  # milliseconds
    startup_timeout: int = Field(default=20_000, ge=10, le=3_600_000)
    memory: int = Field(default=2560, ge=16, le=1 << 30)  # MiB
    reuse: bool = True

    suppress: tuple[Annotated[str, AfterValidator(_check_suppression)], ...] = ()
    max_backlog: int = Field(default=4096, ge=1)  # MiB

    @property
    def wants_every_execution(self) -> bool:
        return self.publish == "all" or self.check == "all" or self.record is not None

    @property
    def first_dial(self) -> str | None:
        """SIDECAR_DIAL: what a new ring publishes until the daemon has found it."""
        return "record" if self.record else "all" if self.wants_every_execution else None

    def suppresses(self, function: str | None, file: str | None) -> bool:
        """A file pattern matches the whole path, or any tail of it that starts at a folder."""
        for pattern in self.suppress:
            scope, _, glob = pattern.partition(":")
            if scope == "function" and function and fnmatchcase(function, glob):
                return True
            if scope == "file" and file and any(fnmatchcase(file, g) for g in (glob, f"*/{glob}")):
                return True
        return False
