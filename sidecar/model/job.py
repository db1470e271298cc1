"""Jobs for the check loop, and their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sidecar.model.build import BuildIdentity
from sidecar.model.crash import Crash, Fault, Stall
from sidecar.model.work import Input, Lane

SLICE_SECONDS = 0.2  # of a job, and so about the longest that more urgent work waits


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
class Replay:
    """The input of a bug's evidence from an earlier version of the build."""

    bug: str
    kind: str
    version: str
    input: bytes


@dataclass(frozen=True, eq=False)
class Given:
    """Inputs that no log holds, so the loop goes on until it has checked them all."""

    owner: str = ""  # a fault is confirmed anew for each, so that none gets another's input


@dataclass(frozen=True, eq=False)
class Job:
    tag: Owed | Routed | Spare | Replay | Given
    build: str  # names its checker
    inputs: Sequence[Input]
    leaks: bool
    reference: str | None = None  # the stock build that confirms what a stand-in finds

    @property
    def background(self) -> bool:
        return isinstance(self.tag, Spare)


@dataclass
class Checked:
    """What one build showed for the first `done` inputs of a batch."""

    done: int = 0
    cpu_seconds: float = 0
    clean: int = 0  # inputs that ran to their end
    crashes: list[Crash] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)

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


@dataclass(frozen=True)
class Replayed:
    """What one run of one input showed."""

    faults: Sequence[Fault] = ()
    stall: str | None = None  # its kind; a run that was cut short proves no fault absent


@dataclass
class Result:
    job: Job
    identity: BuildIdentity
    checked: Checked = field(default_factory=Checked)
    confirmed: tuple[BuildIdentity, Checked] | None = None  # by the job's reference
    replayed: Replayed = field(default_factory=Replayed)
    error: Exception | None = None
    seconds: float = 0
    engine_state: Mapping[str, Any] = field(default_factory=dict)
    remote: bool = False  # it ran on another machine
    bugs: dict[str, list[Crash]] = field(default_factory=dict)  # by id, once it is filed

    @property
    def findings(self) -> list[tuple[BuildIdentity, Checked]]:
        return [*filter(None, [self.confirmed]), (self.identity, self.checked)]
