"""What every benchmark is given: a place to work, a length, and a way to report."""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Bench:
    work: Path
    full: bool
    afl_fuzz: str
    targets: Sequence[str] = ()  # none for each benchmark's own choice
    length: float = 1  # of campaigns, as a multiple of the usual
    figures: dict[str, list[float]] = field(default_factory=dict)

    @property
    def trials(self) -> range:
        return range(1, 6 if self.full else 2)

    @property
    def long_trials(self) -> range:
        """For campaigns of `seconds`."""
        return range(1, 4 if self.full else 2)

    @property
    def seconds(self) -> int:
        return int(60 * self.length)

    def executions(self, usual: int) -> int:
        return int(usual * self.length) // (1 if self.full else 2)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        self.work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)

    def report(self, what: str, values: Sequence[float], form: str = ".2f") -> None:
        """The median of the trials, then the least and the most."""
        self.figures[what] = list(values)
        spread = f"  ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
        print(f"  {what:66} {statistics.median(values):>8{form}}{spread}", flush=True)

    def series(self, what: str, values: Sequence[float], form: str = ".2f") -> None:
        self.figures[what] = list(values)
        print(f"  {what:44}", *(f"{value:>7{form}}" for value in values), flush=True)
