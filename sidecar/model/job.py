"""Jobs for the check loop, and their results."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sidecar.model.build import BuildIdentity, BuildRecord
from sidecar.model.crash import Crash, Evidence, Fault, Stall
from sidecar.model.work import FuzzerCrash, Input, Lane

SLICE_SECONDS = 0.2  # of a job, and so about the longest that more urgent work waits


class Fund(enum.Enum):
    """The rationed CPU time that a job runs on; see schedule/budget.py."""

    PATTERNS = enum.auto()  # the share for patterns that are not urgent
    SAMPLE = enum.auto()  # the share for the random sample
    IDLE_OWED = enum.auto()
    IDLE_SPARE = enum.auto()


@dataclass(frozen=True)
class Owed:
    """A range of inputs in the owed log."""

    ids: range

    @property
    def lane(self) -> Lane:
        return max(lane for lane in Lane if lane.start <= self.ids.start)


@dataclass(frozen=True)
class Routed:
    """A part of an owed job, which a router keeps track of."""

    part: Any


@dataclass(frozen=True)
class Spare:
    classes: Sequence[int]  # of its inputs


@dataclass(frozen=True)
class Suspect:
    """An input that ran long, and now gets the whole time."""

    id: int  # in store.suspects


@dataclass(frozen=True)
class Proof:
    """Samples, on which a build is to show that its checks mean something."""


@dataclass(frozen=True)
class Unexplained:
    """The fuzzers' crashes that no sanitizer build repeats, for the fuzzed binary."""

    crashes: Sequence[FuzzerCrash]


@dataclass(frozen=True)
class Replay:
    """The inputs of a bug's evidence from an earlier version of the build."""

    bug: str
    version: str
    inputs: tuple[bytes, ...]  # the evidence's own, then the bug's others
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Given:
    """Inputs that no log holds, so the loop goes on until it has checked them all."""

    owner: str = ""  # a fault is confirmed anew for each, so that none gets another's input
    suspects: bool = False  # they ran long before, and now get the whole time


@dataclass(frozen=True, eq=False)
class Job:
    tag: Owed | Routed | Spare | Suspect | Proof | Unexplained | Replay | Given
    build: str  # names its checker
    inputs: Sequence[Input]
    leaks: bool
    reference: str | None = None  # the stock build that confirms what a stand-in finds
    saved: bool = False  # a fuzzer saved its inputs
    fund: Fund | None = None

    @property
    def background(self) -> bool:
        """Whether it runs in the idle scheduling class."""
        return self.fund is Fund.IDLE_SPARE


@dataclass
class Checked:
    """What one build showed for the first `done` inputs of a batch."""

    done: int = 0
    cpu_seconds: float = 0
    clean: int = 0  # inputs that ran to their end
    crashes: list[Crash] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)
    suspects: list[Input] = field(default_factory=list)  # cut short, and still to be checked

    def by_fault(self) -> list[list[Crash]]:
        groups: dict[int, list[Crash]] = {}
        for crash in self.crashes:
            groups.setdefault(id(crash.fault), []).append(crash)
        return list(groups.values())

    def add(self, later: "Checked") -> None:
        self.done += later.done
        self.cpu_seconds += later.cpu_seconds
        self.clean += later.clean
        self.crashes += later.crashes
        self.stalls += later.stalls
        self.suspects += later.suspects


@dataclass(frozen=True)
class Replayed:
    """What some inputs showed, each in a run of its own."""

    faults: Sequence[Fault] = ()
    stall: str | None = None  # its kind; a run that was cut short proves no fault absent
    doubt: str | None = None  # another reason why it does not
    identity: BuildIdentity | None = None  # if it ran in other surroundings than the campaign's
    stalled: Sequence[bytes] = ()  # the inputs that were cut short


@dataclass(frozen=True)
class Proven:
    """What a build showed in a proof."""

    doubt: str | None = None  # why its checks may prove nothing, and the remedy
    reads_nothing: bool = False  # they certainly do not
    has_finished: bool = False  # a run came to its end
    plugins: Sequence[str] = ()  # the libraries that it opened by itself


@dataclass
class Result:
    job: Job
    identity: BuildIdentity
    checked: Checked = field(default_factory=Checked)
    confirmed: tuple[BuildIdentity, Checked] | None = None  # by the job's reference
    replayed: Replayed = field(default_factory=Replayed)
    proven: Proven = field(default_factory=Proven)
    error: Exception | None = None
    seconds: float = 0
    own_cpu_seconds: float = 0  # of its thread, which `checked` leaves out
    engine_state: Mapping[str, Any] = field(default_factory=dict)
    remote: bool = False  # it ran on another machine
    bugs: dict[str, list[Crash]] = field(default_factory=dict)  # by id, once it is filed
    record: BuildRecord | None = None  # of its build, likewise

    @property
    def findings(self) -> list[tuple[BuildIdentity, Checked]]:
        return [*filter(None, [self.confirmed]), (self.identity, self.checked)]
