"""Takes a box's owed jobs through the fleet: leaves out what is checked, and lends out the rest.

A job's part of the owed log counts as done only when each of its inputs was checked here, by a
worker, or by another box. Until then it is still owed, so nothing depends on the broker.
"""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from sidecar.checking.checker import Checker
from sidecar.checking.workers import Job, Result
from sidecar.fleet import messages
from sidecar.fleet.broker import Verdict
from sidecar.fleet.link import Link
from sidecar.fleet.messages import Batch, Outcome
from sidecar.model.crash import Crash, Stall
from sidecar.triage.examiner import Checked

_CLAIM_PATIENCE, _LOAN_PATIENCE = 1.5, 20  # seconds
_SHUN_SECONDS = 10  # a broker that was too slow
_ASK_AGAIN_SECONDS = 0.3  # about a pattern that another box is checking
_MAX_PARCELS = 32  # for each build


@dataclass(eq=False)
class Parcel:
    job: Job
    patterns: Sequence[bytes | None]  # of its inputs; one without is checked in any case
    left: int
    skipped: int = 0


@dataclass(eq=False)
class _Lot:
    """The inputs of a parcel that are in the same state."""

    parcel: Parcel
    indexes: list[int]
    due: float = 0  # when to ask the broker, or to stop waiting for it
    claim: Future[bytes] | None = None
    post: Future[bytes] | None = None
    epoch: bytes | None = None  # of its post
    stays_home: bool = False
    ticket: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def checker(self) -> Checker:
        return self.parcel.job.checker

    @property
    def job(self) -> Job:
        job = self.parcel.job
        return replace(job, inputs=[job.inputs[i] for i in self.indexes], owed=None, lot=self)


def build_id(checker: Checker) -> str:
    return checker.witness.version


class Exchange:
    """For the daemon's main thread."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.parcels: list[Parcel] = []
        self._asking: list[_Lot] = []
        self._ready: list[_Lot] = []
        self._lent: dict[str, _Lot] = {}
        self._shunned_until = 0.0

    @property
    def _is_up(self) -> bool:
        return bool(self._link.epoch) and time.monotonic() >= self._shunned_until

    def _scope(self, checker: Checker) -> str:
        """A check by a box with lower limits, or without a leak check, shows less."""
        recipe = checker.recipe
        leaks = recipe.leaks and recipe.settings.leaks == "all"
        rigour = f"{recipe.settings.timeout}.{recipe.settings.memory}.{leaks:d}"
        return f"{self._link.campaign}:{build_id(checker)}.{rigour}"

    def _slots(self, checker: Checker) -> int:
        return self._link.slots.get(build_id(checker), 0) if self._is_up else 0

    def has_room(self, checker: Checker) -> bool:
        """Enough to keep this box and the workers busy. What is claimed waits for nobody else."""
        busy = (*self._ready, *self._lent.values(), *(lot for lot in self._asking if lot.claim))
        parcels = sum(parcel.job.checker is checker for parcel in self.parcels)
        lots = sum(lot.checker is checker for lot in busy)
        return parcels < _MAX_PARCELS and lots < 2 + 2 * self._slots(checker)

    def accept(self, job: Job, patterns: Sequence[bytes | None]) -> None:
        self.parcels.append(parcel := Parcel(job, patterns, len(patterns)))
        lot = _Lot(parcel, list(range(len(patterns))))
        self._ask(lot) if any(patterns) and self._is_up else self._ready.append(lot)

    def _ask(self, lot: _Lot) -> None:
        broker, scope, patterns = self._link.broker, self._scope(lot.checker), self._patterns(lot)
        lot.claim = self._link.call(lambda: broker.claim(scope, patterns))
        lot.due = time.monotonic() + _CLAIM_PATIENCE
        self._asking.append(lot)

    @staticmethod
    def _patterns(lot: _Lot, count: int | None = None) -> list[bytes]:
        return [pattern for i in lot.indexes[:count] if (pattern := lot.parcel.patterns[i])]

    def step(self) -> list[Result]:
        """Returns what workers have done. The caller hands each to `booked`."""
        asking, self._asking = self._asking, []
        for lot in asking:
            self._follow_claim(lot)
        results = list(self._take_outcomes())
        for lot in list(self._lent.values()):
            lost = lot.epoch != self._link.epoch or (lot.post and lot.post.cancelled())
            if lost or time.monotonic() > lot.due or not self._slots(lot.checker):
                self._recall(lot)
        self._ready = [lot for lot in self._ready if not self._lend(lot)]
        self._link.expects_outcomes = bool(self._lent)
        return results

    def _follow_claim(self, lot: _Lot) -> None:
        is_due = time.monotonic() >= lot.due
        if lot.claim and lot.claim.done() and not lot.claim.cancelled():
            self._sort(lot, lot.claim.result())
        elif not self._is_up or (lot.claim and lot.claim.cancelled()):
            self._ready.append(lot)
        elif is_due and lot.claim:
            self._shunned_until = time.monotonic() + _SHUN_SECONDS
            self._ready.append(lot)
        elif is_due:
            self._ask(lot)
        else:
            self._asking.append(lot)

    def _sort(self, lot: _Lot, verdicts: bytes) -> None:
        parcel, said = lot.parcel, iter(verdicts)
        ours, theirs = [], []
        for index in lot.indexes:
            verdict = next(said, Verdict.OURS) if parcel.patterns[index] else Verdict.OURS
            if verdict == Verdict.THEIRS:
                theirs.append(index)
            elif verdict == Verdict.CHECKED:
                parcel.left -= 1
                parcel.skipped += 1
            else:
                ours.append(index)
        if ours:
            self._ready.append(_Lot(parcel, ours))
        if theirs:
            self._asking.append(_Lot(parcel, theirs, time.monotonic() + _ASK_AGAIN_SECONDS))

    def _lend(self, lot: _Lot) -> bool:
        out = sum(each.checker is lot.checker for each in self._lent.values())
        if lot.stays_home or out >= 2 * self._slots(lot.checker):
            return False
        job, target = lot.job, lot.checker.recipe.target
        suffix = PurePath(target.input_name).suffix
        size = sum(len(each.data) for each in job.inputs)
        fits = size <= messages.MAX_BATCH_BYTES and re.match(messages.SUFFIX, suffix)
        if not fits or job.stock or target.implicit_file:
            lot.stays_home = True
            return False
        box, broker, build = self._link.box, self._link.broker, build_id(lot.checker)
        leaks = job.leaks and lot.checker.recipe.leaks
        batch = Batch.model_construct(
            box=box, ticket=lot.ticket, leaks=leaks, suffix=suffix, inputs=list(job.inputs)
        )
        lot.post, lot.epoch = self._link.call(lambda: broker.post(build, batch)), self._link.epoch
        lot.due = time.monotonic() + _LOAN_PATIENCE
        self._lent[lot.ticket] = lot
        return True

    def _recall(self, lot: _Lot) -> None:
        del self._lent[lot.ticket]
        if lot.post and lot.post.done() and not lot.post.cancelled():
            broker, build, entry = self._link.broker, build_id(lot.checker), lot.post.result()
            self._link.call(lambda: broker.remove(build, entry))
        self._ready.append(_Lot(lot.parcel, lot.indexes, stays_home=True))

    def _take_outcomes(self) -> Iterator[Result]:
        while self._link.outcomes:
            outcome = self._link.outcomes.popleft()
            if not (lot := self._lent.get(outcome.ticket)):
                continue
            job = lot.job
            if checked := _as_checked(outcome, job):
                del self._lent[lot.ticket]
                yield Result(job, checked, seconds=checked.cpu_seconds, by_worker=True)
            else:
                self._recall(lot)

    def next_job(self, checker: Checker) -> Job | None:
        """For this box's own cores, the most urgent lane first."""
        own = (lot for lot in self._ready if lot.checker is checker)
        if not (lot := min(own, key=lambda each: each.parcel.job.lane, default=None)):
            return None
        self._ready.remove(lot)
        return lot.job

    def booked(self, result: Result) -> None:
        """The result of one of its jobs is in the store, or has failed."""
        lot, done = result.job.lot, result.checked.done
        assert isinstance(lot, _Lot)
        if lot.parcel not in self.parcels:
            return
        if result.error:
            self.drop(lot.parcel)
            return
        self._link.mark_checked(self._scope(lot.checker), self._patterns(lot, done))
        lot.parcel.left -= done
        if rest := lot.indexes[done:]:
            self._ready.append(_Lot(lot.parcel, rest, stays_home=lot.stays_home))

    def drop(self, parcel: Parcel) -> None:
        """Once it is done, or its build has changed or failed."""
        self.parcels.remove(parcel)
        for lot in [each for each in self._lent.values() if each.parcel is parcel]:
            self._recall(lot)
        self._asking = [lot for lot in self._asking if lot.parcel is not parcel]
        self._ready = [lot for lot in self._ready if lot.parcel is not parcel]


def _as_checked(outcome: Outcome, job: Job) -> Checked | None:
    """None unless it is an answer for the whole job, and as good as this box's own would be."""
    inputs, faults, own = job.inputs, outcome.faults, job.checker.recipe.settings
    cut_short = outcome.stalls and (outcome.timeout < own.timeout or outcome.memory < own.memory)
    if cut_short or not outcome.clean:  # a worker may lack a file that the target needs
        return None
    try:
        crashes = [Crash(faults[fault], inputs[i], alone) for i, fault, alone in outcome.crashes]
        stalls = [Stall(kind, inputs[i], report) for i, kind, report in outcome.stalls]
    except IndexError:
        return None
    checked = Checked(outcome.done, outcome.cpu_seconds, outcome.clean, crashes, stalls)
    return checked if outcome.done == len(inputs) else None
