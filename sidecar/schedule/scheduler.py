"""Chooses the next job: which build's turn it is, which inputs, and whether there is CPU for it."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from sidecar.model.job import SLICE_SECONDS, Job, Owed, Proof, Replay, Result, Spare, Suspect
from sidecar.model.settings import Settings
from sidecar.model.spans import Spans
from sidecar.model.work import FULL_BATCH_BYTES, Input, Lane
from sidecar.schedule.budget import Allowance
from sidecar.schedule.builds import BuildState, reference_for
from sidecar.schedule.hangs import SuspectsTurn
from sidecar.schedule.router import Router
from sidecar.schedule.selection import SpareLevel

OLDEST_EVERY = 4  # jobs, so that the owed log is freed and nothing waits for ever
_MAX_SPANS = 256  # of the owed log, that a build has checked with gaps between

# A job and its child cost as much as a hundred checks of a harness, so small batches wait a few
# seconds for more inputs.
_WAIT_SECONDS = {Lane.SAVED: 1, Lane.RARE: 3, Lane.REST: 3}

# Left unused on a busy machine. Spare work counts its own time as idle, so without a margin it
# would keep whatever it had once taken from the fuzzers.
_MARGIN_CORES = 0.15


class OwedInputs(Protocol):
    """What the scheduler asks of store.owed.OwedLog."""

    def held(self) -> dict[Lane, range]: ...

    def read(self, ids: range, max_bytes: int) -> list[Input]: ...


# Takes a build's name and ids to pass over, as store.suspects.Suspects.first does.
FirstSuspect = Callable[[str, Sequence[int]], tuple[int, Input, bool] | None]


class Scheduler:
    """Hands out jobs: call `begin_round`, then `next_job`, and `account` for each result."""

    def __init__(
        self,
        settings: Settings,
        log: OwedInputs,
        cores: float,
        suspects: FirstSuspect = lambda *_: None,
    ) -> None:
        self.settings = settings
        self.builds: dict[str, BuildState] = {}
        self.router = Router()
        self.fuzzers = 0  # running on this machine
        self.log_is_full = False
        self._log, self._cores, self._held = log, cores, log.held()
        self._first_suspect, self._suspects_turn = suspects, SuspectsTurn()
        self._now: float | None = None
        self._hurry = False
        self._turn = 0.0  # the `served` of the build that went last
        self._allowance, self._spare_allowance = Allowance(), Allowance()
        self._level, self._spare_cores, self._spare_seconds = SpareLevel(), 0.0, 0.0

    # Jobs

    def begin_round(self, now: float, running: Sequence[Job], *, hurry: bool) -> None:
        """Moves the time on. With `hurry`, somebody waits for the owed work."""
        elapsed = 0 if self._now is None else now - self._now
        self._allowance.accrue(self.settings.cpu or math.inf, max(elapsed, 1e-6))
        self._spare_allowance.accrue(self._spare_cores, elapsed)
        self._now, self._hurry, self._held = now, hurry, self._log.held()
        if not any(state.record.suspects for state in self.builds.values()):
            self._suspects_turn.rest(now)
        for state in self._in_turn(running):
            self.router.refill(state.build.name, functools.partial(self._owed, state, running))

    @property
    def _limit(self) -> int:
        limit = self.settings.jobs or max(math.ceil(self._cores) - self.fuzzers, 1)
        return min(limit, math.ceil(self.settings.cpu or limit))

    def has_free_core(self, running: Sequence[Job]) -> bool:
        return bool(self._allowance) and sum(not job.background for job in running) < self._limit

    def next_job(self, running: Sequence[Job]) -> Job | None:
        """Returns a proof or a replay, else owed work, else a suspect, else spare work; or None."""
        if not self._allowance:
            return None
        limit, now, turn = self._limit, self._now or 0, self._suspects_turn
        spare, in_turn = sum(job.background for job in running), self._in_turn(running)
        if self.has_free_core(running):
            if turn.is_overdue(now) and (job := self._suspect(in_turn, running, alone=True)):
                return job
            for state in in_turn:
                take = functools.partial(self._owed, state, running)
                job = self._first(state, running) or self.router.next_job(state.build.name, take)
                if job:
                    self._turn = state.served
                    return job
            is_due = self._hurry or turn.is_due(now)
            if is_due and (job := self._suspect(in_turn, running, alone=not self._hurry)):
                return job

        has_cpu = self._spare_allowance and len(running) < limit and spare < self._spare_cores
        ready = [
            state for state in in_turn if state.spare and state.is_working and not state.needs_proof
        ]
        if self._hurry or not has_cpu or not ready:
            return None
        state = min(ready, key=lambda each: each.spare_served)
        for each in self.builds.values():
            each.spare_served = max(each.spare_served, state.spare_served)
        classes, inputs = zip(*state.spare.take(state.batch_size), strict=True)
        leaks = self.settings.leaks == "all"
        return Job(Spare(classes), state.build.name, inputs, leaks, self._reference(state))

    def _first(self, state: BuildState, running: Sequence[Job]) -> Job | None:
        """Returns the proof of a build that is new or in doubt, and after that its replays."""
        name = state.build.name
        started = [job.tag for job in running if job.build == name]
        if not state.needs_proof:
            replay = next((each for each in state.due_replays if each not in started), None)
            return Job(replay, name, [Input(replay.input, "replay")], True) if replay else None
        has_work = any((*self._held.values(), state.replays, state.spare, state.record.suspects))
        if Proof() in started or not has_work:
            return None
        # The first two are seeds, and the last has come furthest.
        ids = self._held[Lane.SAVED]
        numbers = dict.fromkeys((*ids[:2], *ids[-1:], *ids[2:3]))
        samples = [self._log.read(range(n, n + 1), FULL_BATCH_BYTES)[0] for n in numbers]
        return Job(Proof(), name, samples, False)

    def _suspect(
        self, states: Sequence[BuildState], running: Sequence[Job], *, alone: bool
    ) -> Job | None:
        started = [job.tag.id for job in running if isinstance(job.tag, Suspect)]
        for state in () if alone and started else states:
            is_ready = state.record.suspects and not state.needs_proof
            if is_ready and (first := self._first_suspect(state.build.name, started)):
                number, given, saved = first
                leaks, reference = saved or self.settings.leaks == "all", self._reference(state)
                return Job(Suspect(number), state.build.name, [given], leaks, reference, saved)
        return None

    def _in_turn(self, running: Sequence[Job]) -> list[BuildState]:
        """Orders the builds so that each gets equal time. None saves up turns while it is idle."""
        for state in self.builds.values():
            state.served = max(state.served, self._turn)
        busy = [job.build for job in running]
        able = (state for state in self.builds.values() if state.runs and state.is_current)
        return sorted(able, key=lambda s: s.served + SLICE_SECONDS * busy.count(s.build.name))

    def _owed(self, state: BuildState, running: Sequence[Job]) -> Job | None:
        """Takes a build's next job from the most urgent lane that is due."""
        # A replay may give an old bug its present signature, which must not open a new one first.
        if state.needs_proof or state.due_replays:
            return None
        name, held, size, now = state.build.name, self._held, state.batch_size, self._now or 0
        tags = (job.tag for job in (*running, *self.router.held()) if job.build == name)
        taken = state.record.done.plus(*(tag.ids for tag in tags if isinstance(tag, Owed)))
        # A hopeless build still gets the saved inputs, any of which may show that it works.
        lanes = [Lane.SAVED] if state.is_hopeless or self._stand_in(state) else list(Lane)
        waiting = {lane: taken.missing(held[lane]) for lane in lanes}
        at_once = self._hurry or sum(waiting.values()) >= size
        for lane in filter(waiting.get, lanes):
            if at_once or now - state.emptied_at.get(lane, -math.inf) >= _WAIT_SECONDS[lane]:
                break
        else:
            return None

        # Under overload the oldest patterns are the least likely to hold a new bug, so most jobs
        # take the newest. But the first inputs show whether a build works, and a client or a full
        # log waits for the old ones.
        state.jobs += 1
        in_order = self._hurry or self.log_is_full or not state.record.has_run_clean
        if in_order or state.jobs % OLDEST_EVERY == 0 or len(taken.ranges) >= _MAX_SPANS:
            ids = taken.first_gap(held[lane])[:size]
        else:
            ids = taken.last_gap(held[lane])[-size:]
        inputs = self._log.read(ids, FULL_BATCH_BYTES)
        if len(inputs) == waiting[lane]:
            state.emptied_at[lane] = now
        saved = lane is Lane.SAVED
        leaks = self.settings.leaks == "all" or saved
        return Job(Owed(ids[: len(inputs)]), name, inputs, leaks, self._reference(state), saved)

    def account(self, result: Result) -> None:
        """Charges a job's time, learns what a check costs, and puts back unfinished spare work."""
        job, tag, checked = result.job, result.job.tag, result.checked
        # A background job's own time includes its waits for a CPU.
        seconds = checked.cpu_seconds if job.background else result.seconds
        self._allowance.spend(0 if result.remote else seconds)
        if not (state := self.builds.get(job.build)):
            return
        if result.error:
            state.spare.shed += len(job.inputs) * job.background
            return
        if isinstance(tag, Replay):
            state.replays = [each for each in state.replays if each != tag]
            return
        if isinstance(tag, Proof):
            state.needs_proof, state.reads_nothing = False, result.proven.reads_nothing
            return
        if isinstance(tag, Suspect):
            self._suspects_turn.charge(self._now or 0, seconds, hung=bool(checked.stalls))
            state.served, state.checks = state.served + seconds, state.checks + 1
            return
        state.checks += checked.done - len(checked.suspects)
        state.seconds_each = math.sqrt(state.seconds_each * max(seconds / checked.done, 1e-6))
        if isinstance(tag, Owed) and checked.done < len(job.inputs):  # the rest need not wait
            state.emptied_at.clear()
        if isinstance(tag, Spare):
            state.spare.add(list(zip(tag.classes, job.inputs, strict=True))[checked.done :])
            state.spare_served += seconds
            self._spare_seconds += seconds
            self._spare_allowance.spend(seconds)
        elif not result.remote:
            state.served += seconds

    # Stand-ins

    def _reference(self, state: BuildState) -> str | None:
        return reference_for(state.build, (s.build for s in self.builds.values() if s.is_working))

    def _stand_in(self, state: BuildState) -> BuildState | None:
        """Returns the build that takes the patterns and the spare work off a stock build."""
        if self.settings.leaks == "all":  # which only the stock build finds
            return None
        working = (each for each in self.builds.values() if each.is_working)
        return next((each for each in working if self._reference(each) == state.build.name), None)

    def credit(self, state: BuildState) -> Spans:
        """Returns a build's `done` with its stand-in's patterns, so that it can take over there."""
        stand_in, first = self._stand_in(state), Lane.RARE.start
        passed = stand_in.record.done.ranges if stand_in else ()
        return state.record.done.plus(*(range(max(low, first), high) for low, high in passed))

    def passed(self, held: Mapping[Lane, range]) -> dict[Lane, int]:
        """Returns for each lane the id below which the log may be freed.

        When the log is full, it does not wait for suspended builds.
        """
        holders = [
            s.record.done for s in self.builds.values() if s.is_working or not self.log_is_full
        ]
        return {
            lane: min((done.first_gap(ids).start for done in holders), default=ids.start)
            for lane, ids in held.items()
        }

    # Spare work

    @property
    def spare_level(self) -> SpareLevel:
        return self._level if self.settings.spare else SpareLevel(0)

    def _spare_takers(self) -> list[BuildState]:
        return [s for s in self.builds.values() if s.is_working and not self._stand_in(s)]

    def offer_spare(self, work: Sequence[tuple[int, Input]]) -> None:
        for state in self._spare_takers() if work else ():
            state.spare.add(work)

    def ration_spare(self, elapsed: float, idle_seconds: float) -> None:
        """Gives spare work the CPU that was idle lately. Low priority alone slows fuzzers."""
        self._spare_cores = max(
            (idle_seconds + self._spare_seconds) / max(elapsed, 0.1) - _MARGIN_CORES, 0
        )
        self._spare_seconds = 0
        # By the build that has least left, so that a slow one does not starve a fast one.
        takers = self._spare_takers()
        queued = [math.inf if s.spare.is_crowded else len(s.spare) * s.seconds_each for s in takers]
        self._level = self._level.adjusted(
            has_idle_cpu=self._spare_cores > 0, queued_seconds=min(queued, default=math.inf)
        )
