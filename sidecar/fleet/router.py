"""Takes a box's owed jobs through the fleet: skips what is checked, and posts the rest to workers.

A job's part of the owed log counts as done only when each of its inputs was checked here, by a
worker, or by another box. Until then it is still owed, so nothing depends on the broker.
"""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from sidecar.check.checker import Checker
from sidecar.fleet import messages
from sidecar.fleet.address import Address
from sidecar.fleet.broker import Broker, Verdict
from sidecar.fleet.messages import Batch, Outcome
from sidecar.fleet.news import NewsWriter
from sidecar.model.crash import Crash, Fault, Signature, Stall
from sidecar.model.job import Checked, Job, Owed, Result, Routed
from sidecar.model.settings import Settings
from sidecar.model.work import Lane
from sidecar.schedule.router import Router, Take
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog

_CLAIM_PATIENCE, _LOAN_PATIENCE = 1.5, 20  # seconds
_SHUN_SECONDS = 10  # a broker that was too slow
_ASK_AGAIN_SECONDS = 0.3  # about a pattern that another box is checking
_MAX_HELD = 32  # jobs, for each build


@dataclass(eq=False)
class _HeldJob:
    job: Job
    lane: Lane
    checker: Checker
    patterns: Sequence[bytes | None]  # of its inputs; one without is checked in any case
    left: int
    skipped: int = 0


@dataclass(eq=False)
class _Part:
    """The inputs of a held job that are in the same state."""

    whole: _HeldJob
    indexes: list[int]
    due: float = 0  # when to ask the broker, or to stop waiting for it
    claim: Future[bytes] | None = None
    post: Future[bytes] | None = None
    epoch: bytes | None = None  # of its post
    stays_home: bool = False
    ticket: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def build(self) -> str:
        return self.whole.job.build

    @property
    def job(self) -> Job:
        job = self.whole.job
        return replace(job, tag=Routed(self), inputs=[job.inputs[i] for i in self.indexes])

    def patterns(self, count: int | None = None) -> list[bytes]:
        return [pattern for i in self.indexes[:count] if (pattern := self.whole.patterns[i])]


class FleetRouter(Router):
    def __init__(
        self,
        address: Address,
        database: Database,
        settings: Settings,
        checkers: Mapping[str, Checker],
    ) -> None:
        self._news = NewsWriter(Broker(address), database, settings)
        self._link, self._owed, self._checkers = self._news.link, OwedLog(database), checkers
        self._held: list[_HeldJob] = []
        self._asking: list[_Part] = []
        self._ready: list[_Part] = []
        self._lent: dict[str, _Part] = {}  # by ticket
        self._shunned_until = 0.0
        self.wakeup = self._link.wakeup
        self.tend()
        self._link.start()

    def tend(self) -> None:
        self._news.update(self._checkers.values())
        self.trouble = self._link.trouble

    def close(self) -> None:
        self._link.close()

    def name_faults(self, faults: Iterable[Fault]) -> None:
        self._link.name(faults)

    def agreed_id(self, signature: Signature) -> str | None:
        return self._link.ids.get(signature)

    def held(self) -> list[Job]:
        return [whole.job for whole in self._held]

    @property
    def _is_up(self) -> bool:
        return bool(self._link.epoch) and time.monotonic() >= self._shunned_until

    def _scope(self, checker: Checker) -> str:
        """Names a set of checked patterns. Lower limits, or no leak check, would show less."""
        recipe = checker.recipe
        leaks = recipe.leaks and recipe.settings.leaks == "all"
        rigour = f"{recipe.settings.timeout}.{recipe.settings.memory}.{leaks:d}"
        return f"{self._link.campaign}:{checker.identity.version}.{rigour}"

    def _slots(self, checker: Checker) -> int:
        return self._link.slots.get(checker.identity.version, 0) if self._is_up else 0

    def has_workers(self, build: str) -> bool:
        return self._slots(self._checkers[build]) > 0

    def refill(self, build: str, take: Take) -> None:
        """Takes enough jobs to keep this box and the workers busy, and claims their patterns."""
        checker = self._checkers[build]
        while sum(whole.job.build == build for whole in self._held) < _MAX_HELD:
            busy = (*self._ready, *self._lent.values(), *(p for p in self._asking if p.claim))
            if sum(part.build == build for part in busy) >= 2 + 2 * self._slots(checker):
                return
            if not (job := take()) or not isinstance(job.tag, Owed):
                return
            patterns = self._owed.patterns(job.tag.ids)
            self._held.append(
                whole := _HeldJob(job, job.tag.lane, checker, patterns, len(patterns))
            )
            part = _Part(whole, list(range(len(patterns))))
            self._ask(part) if any(patterns) and self._is_up else self._ready.append(part)

    def _ask(self, part: _Part) -> None:
        scope, patterns = self._scope(part.whole.checker), part.patterns()
        part.claim = self._link.call(lambda: self._link.broker.claim(scope, patterns))
        part.due = time.monotonic() + _CLAIM_PATIENCE
        self._asking.append(part)

    def results(self) -> list[Result]:
        """Follows up claims, loans and answers. Returns what workers have done."""
        link, results = self._link, []
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(link.wakeup)
        asking, self._asking = self._asking, []
        for part in asking:
            self._follow_claim(part)
        while link.outcomes:
            outcome = link.outcomes.popleft()
            if not (lent := self._lent.get(outcome.ticket)):
                continue
            if result := _as_result(outcome, lent.job, lent.whole.checker):
                del self._lent[lent.ticket]
                results.append(result)
            else:
                self._recall(lent)
        for part in list(self._lent.values()):
            lost = part.epoch != link.epoch or (part.post and part.post.cancelled())
            if lost or time.monotonic() > part.due or not self._slots(part.whole.checker):
                self._recall(part)
        self._ready = [part for part in self._ready if not self._lend(part)]
        link.expects_outcomes = bool(self._lent)
        return results

    def _follow_claim(self, part: _Part) -> None:
        whole, claim, is_due = part.whole, part.claim, time.monotonic() >= part.due
        if claim and claim.done() and not claim.cancelled():
            said, ours, theirs = iter(claim.result()), [], []
            for index in part.indexes:
                verdict = next(said, Verdict.OURS) if whole.patterns[index] else Verdict.OURS
                if verdict == Verdict.THEIRS:
                    theirs.append(index)
                elif verdict == Verdict.CHECKED:
                    whole.left -= 1
                    whole.skipped += 1
                else:
                    ours.append(index)
            if ours:
                self._ready.append(_Part(whole, ours))
            if theirs:
                self._asking.append(_Part(whole, theirs, time.monotonic() + _ASK_AGAIN_SECONDS))
        elif not self._is_up or (claim and claim.cancelled()):
            self._ready.append(part)
        elif is_due and claim:
            self._shunned_until = time.monotonic() + _SHUN_SECONDS
            self._ready.append(part)
        elif is_due:
            self._ask(part)
        else:
            self._asking.append(part)

    def _lend(self, part: _Part) -> bool:
        """Posts a part for the workers, if they have room and could check it."""
        checker, link = part.whole.checker, self._link
        out = sum(each.build == part.build for each in self._lent.values())
        if part.stays_home or out >= 2 * self._slots(checker):
            return False
        job, target = part.job, checker.recipe.target
        suffix = PurePath(target.input_name).suffix
        size = sum(len(each.data) for each in job.inputs)
        fits = size <= messages.MAX_BATCH_BYTES and re.match(messages.SUFFIX, suffix)
        if not fits or job.reference or target.implicit_file:
            part.stays_home = True
            return False
        leaks = job.leaks and checker.recipe.leaks
        batch = Batch.model_construct(
            box=link.box, ticket=part.ticket, leaks=leaks, suffix=suffix, inputs=list(job.inputs)
        )
        part.post = link.call(lambda: link.broker.post(checker.identity.version, batch))
        part.epoch, part.due = link.epoch, time.monotonic() + _LOAN_PATIENCE
        self._lent[part.ticket] = part
        return True

    def _recall(self, part: _Part) -> None:
        del self._lent[part.ticket]
        if part.post and part.post.done() and not part.post.cancelled():
            build, entry = part.whole.checker.identity.version, part.post.result()
            self._link.call(lambda: self._link.broker.remove(build, entry))
        self._ready.append(_Part(part.whole, part.indexes, stays_home=True))

    def next_job(self, build: str, take: Take) -> Job | None:
        own = (part for part in self._ready if part.build == build)
        if not (part := min(own, key=lambda each: each.whole.lane, default=None)):
            return None
        self._ready.remove(part)
        return part.job

    def finished(self, result: Result) -> None:
        assert isinstance(result.job.tag, Routed)
        part, done = result.job.tag.part, result.checked.done
        if part.whole in self._held and result.error:
            self._let_go([part.whole])
        elif part.whole in self._held:
            self._link.mark_checked(self._scope(part.whole.checker), part.patterns(done))
            part.whole.left -= done
            if rest := part.indexes[done:]:
                self._ready.append(_Part(part.whole, rest, stays_home=part.stays_home))

    def settled(self) -> list[tuple[Job, int]]:
        self._let_go(done := [whole for whole in self._held if not whole.left])
        return [(whole.job, whole.skipped) for whole in done]

    def drop(self, build: str) -> None:
        self._let_go([whole for whole in self._held if whole.job.build == build])

    def _let_go(self, jobs: Sequence[_HeldJob]) -> None:
        self._held = [whole for whole in self._held if whole not in jobs]
        for part in [part for part in self._lent.values() if part.whole in jobs]:
            self._recall(part)
        self._asking = [part for part in self._asking if part.whole not in jobs]
        self._ready = [part for part in self._ready if part.whole not in jobs]


def _as_result(outcome: Outcome, job: Job, checker: Checker) -> Result | None:
    """Reads a worker's answer, if it covers the job and is as good as this box's own would be."""
    inputs, faults, own = job.inputs, outcome.faults, checker.recipe.settings
    cut_short = outcome.stalls and (outcome.timeout < own.timeout or outcome.memory < own.memory)
    # Without a clean run, the worker may lack a file that the target needs.
    if cut_short or not outcome.clean or outcome.done != len(inputs):
        return None
    try:
        crashes = [Crash(faults[fault], inputs[i], alone) for i, fault, alone in outcome.crashes]
        stalls = [Stall(kind, inputs[i], report) for i, kind, report in outcome.stalls]
        suspects = [inputs[index] for index in dict.fromkeys(outcome.suspects)]
    except IndexError:
        return None
    checked = Checked(outcome.done, outcome.cpu_seconds, outcome.clean, crashes, stalls, suspects)
    return Result(job, checker.identity, checked, seconds=outcome.cpu_seconds, remote=True)
