"""Checks inputs on one build. A new fault is confirmed alone; a known one is only counted."""

import contextlib
import functools
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from sidecar.check.reference import Confirmer
from sidecar.check.symbols import BuildSymbols
from sidecar.execute import options
from sidecar.execute.builds import inspect_binary
from sidecar.execute.executor import Engine, Engines, Executor, Executors, Workspace
from sidecar.execute.libraries import foreign_libraries
from sidecar.execute.recipe import Recipe
from sidecar.model.build import Build, BuildIdentity, Style, Target, file_stamp
from sidecar.model.crash import Crash, Fault, Stall
from sidecar.model.errors import BuildError
from sidecar.model.job import Checked, Replayed
from sidecar.model.settings import Settings
from sidecar.model.work import STALLS, Ending, Failure, Input
from sidecar.oracles.base import LEAK
from sidecar.triage import kinds, signature
from sidecar.triage.crash import Triage, TriagedCrash

WHOLE_BATCH_MS = 3_600_000
STALLS_KEPT = 10  # of each kind
_REPLAYS = 3
_MAX_HISTORY_BYTES = 16 << 20
_MAX_REMEMBERED = 1 << 14


@dataclass
class _Known:
    fault: Fault
    smallest: int
    sightings: Counter[bool]  # by whether the input was the first in its child


@dataclass(frozen=True)
class _Case:
    """One input that failed, and the means to run it again."""

    input: Input
    before: Sequence[Input]  # in the same child
    owner: str
    leaks: bool
    engine: Engine
    executors: Executors

    def run_alone(self, *, detailed: bool = False) -> Failure | None:
        executor = self.executors.of(self.engine)
        return executor.run_alone(self.input.data, leaks=self.leaks, detailed=detailed)

    def run_on(self, other: Engine, *, leaks: bool) -> Failure | None:
        # Not in the idle class, where a server may miss its start-up time.
        workspace = replace(self.executors.workspace, background=False)
        with contextlib.closing(other.open(workspace)) as executor:
            return executor.run_alone(self.input.data, leaks=leaks, detailed=False)


class Checker:
    """Checks one version of one build. Threads share it, and each brings its own executors.

    Two of them may confirm the same new fault at once, which costs a little and harms nothing.
    """

    def __init__(
        self,
        build: Build,
        target: Target,
        settings: Settings,
        engines: Engines,
        symbols: BuildSymbols | None = None,
    ) -> None:
        self.build = build = build.fitted_to(target)
        self.engine = engines(Recipe(build, target, settings))
        call = "" if build.style is Style.HARNESS else ascii(build.arguments(target))
        digest = xxhash.xxh3_64_hexdigest((build.fingerprint + call).encode())
        opens_file = target.implicit_file and build.needs_arguments
        self.identity = BuildIdentity(
            name=build.name,
            version=f"{signature.VERSION}.{digest}",
            command=(str(build.path), *build.arguments(target)),
            options={} if build.runtime else options.for_replay(os.environ, build.oracles),
            input_file=target.input_name if opens_file else None,
        )
        self.confirmer = Confirmer(build.oracles[0].title)  # of what its stand-ins find
        self._engines, self._symbols = engines, symbols or BuildSymbols()
        rules, libraries = options.suppression_rules(os.environ), foreign_libraries(self.recipe)
        self._triage = Triage(build.sanitizers[0], self._symbols, rules, libraries)
        self._known: dict[tuple[object, ...], _Known] = {}  # by owner and key
        self._stalls: Counter[str] = Counter()

    def close(self) -> None:
        self._symbols.close()

    @property
    def recipe(self) -> Recipe:
        return self.engine.recipe

    @property
    def is_current(self) -> bool:
        """Whether the build's file is unchanged, so that its symbols still fit the reports."""
        return file_stamp(self.build.path) == self.build.stamp

    def try_starting(self, scratch: Path) -> None:
        """Raises BuildError if the build does not start."""
        with contextlib.closing(self.engine.open(Workspace(scratch))) as executor:
            executor.start()

    def check(
        self,
        inputs: Sequence[Input],
        executors: Executors,
        *,
        leaks: bool,
        slice_ms: int = WHOLE_BATCH_MS,
        owner: str = "",
    ) -> Checked:
        """Runs inputs until the slice is over, and examines each that fails."""
        engine, contents = self.engine, [each.data for each in inputs]
        ran = executors.of(engine).run(contents, leaks=leaks, slice_ms=slice_ms)
        checked = Checked(ran.done, ran.cpu_seconds, clean=ran.done)
        for failure in ran.failures:
            before = inputs[failure.first_in_child : failure.index]
            case = _Case(inputs[failure.index], before, owner, leaks, engine, executors)
            self._examine(failure, case, checked)
            if self.engine is not engine:  # the build needs its `main`, so these runs are void
                return self.check(inputs, executors, leaks=leaks, slice_ms=slice_ms, owner=owner)
        return checked

    def replay(
        self,
        given: Input,
        executor: Executor,
        *,
        after: Sequence[bytes] = (),
        detailed: bool = True,
        leaks: bool = True,
    ) -> Replayed:
        """Shows all faults of one run, known or not. `after` runs first, in the same child."""
        if after:
            ran = executor.run([*after, given.data], leaks=True, slice_ms=WHOLE_BATCH_MS)
            failure = next((each for each in ran.failures if each.index == len(after)), None)
        else:
            failure = executor.run_alone(given.data, leaks=leaks, detailed=detailed)
        crashes = self._triage.read(failure)
        faulty = [each for each in crashes if each.report.kind not in kinds.OUT_OF_MEMORY]
        stall = "out-of-memory" if len(faulty) < len(crashes) else None
        if failure and not any(each.report.is_fatal for each in crashes):
            stall = STALLS.get(failure.ending)
        return Replayed([self._triage.explain(each, given) for each in faulty], stall)

    def _examine(self, failure: Failure, case: _Case, checked: Checked) -> None:
        crashes = self._triage.skim(failure)
        fatal = any(crash.report.is_fatal for crash in crashes)
        if not fatal and (kind := STALLS.get(failure.ending)):
            # In a child that ran other inputs, their memory may be what ran out.
            if self._stalls[kind] >= STALLS_KEPT and (kind == "timeout" or not case.before):
                checked.stalls.append(Stall(kind, case.input, None))
            elif not (again := case.run_alone()):
                return
            elif again.ending in STALLS:
                checked.stalls.append(self._stall(STALLS[again.ending], case.input, again.stack))
            else:  # with more time it went further, and that run's word stands
                self._examine(again, replace(case, before=()), checked)
                return
        checked.clean -= fatal or failure.ending in STALLS
        if any(crash.report.kind in kinds.OUT_OF_MEMORY for crash in crashes):
            checked.stalls.append(self._stall("out-of-memory", case.input, failure.reports))
            return
        pairs = [(crash, self._known.get((case.owner, crash.key))) for crash in crashes]
        if any(_needs_confirming(crash, known, case) for crash, known in pairs):
            checked.crashes += self._confirm(self._triage.read(failure), case)
            return
        for crash, known in pairs:  # only the smallest input so far is verified
            assert known
            if smallest := len(case.input.data) < known.smallest and not known.fault.flaky:
                known.smallest = len(case.input.data)
            verified = smallest and (not case.before or self._repeats(crash, case))
            checked.crashes.append(Crash(known.fault, case.input, verified))

    def _stall(self, kind: str, given: Input, printed: str) -> Stall:
        self._stalls[kind] += 1
        return Stall(kind, given, self._triage.stack(printed))

    def _repeats(self, crash: TriagedCrash, case: _Case) -> bool:
        failure = case.run_alone()
        return bool(failure and any(map(crash.resembles, self._triage.skim(failure))))

    def _confirm(self, first: list[TriagedCrash], case: _Case) -> list[Crash]:
        """Runs the input alone for a full report. What that does not show again may be flaky."""
        full = self._triage.read(case.run_alone(detailed=True))
        # A main may well hide a fault with an empty input, or a read past the input's end.
        comparable = full and case.input.data and not any(c.is_at_input_buffer for c in full)
        skips_main = comparable and self.recipe.build.skips_main
        if skips_main and not case.run_on(self._through_main, leaks=case.leaks):
            self.engine = self._through_main  # it failed only for want of what `main` sets up
        if self.engine is not case.engine:
            return []

        faults = {crash.key: self._triage.explain(crash, case.input) for crash in full}
        aliases = {}
        for crash in first:
            if twins := [other.key for other in full if crash.resembles(other)]:
                aliases[crash.key] = crash.key if crash.key in twins else twins[0]
                continue
            repeats = sum(self._repeats(crash, case) for _ in range(_REPLAYS))
            history = _history(case.before) if repeats < _REPLAYS else ()
            fault = self._triage.explain(replace(crash, after=None), case.input)
            faults[crash.key] = replace(fault, replays=_REPLAYS, repeats=repeats, history=history)
        plain_crashes = self._plain_crashes(case)
        faults = {key: replace(each, plain_crashes=plain_crashes) for key, each in faults.items()}

        if len(self._known) >= _MAX_REMEMBERED:
            self._known.clear()
        for key, target in ({key: key for key in faults} | aliases).items():
            known = self._known.get((case.owner, key))
            if not known or known.fault.flaky:
                sightings = known.sightings if known else Counter([not case.before])
                self._known[case.owner, key] = _Known(
                    faults[target], len(case.input.data), sightings
                )
        return [Crash(fault, case.input, not fault.flaky) for fault in faults.values()]

    @functools.cached_property
    def _through_main(self) -> Engine:
        return self._engines(self.recipe.through_main())

    @functools.cached_property
    def _plain(self) -> Engine | None:
        target, settings = self.recipe.target, self.recipe.settings
        if target.plain:
            with contextlib.suppress(BuildError):
                build = inspect_binary(Path(target.plain), reuse=settings.reuse)
                return self._engines(Recipe(build, target, settings).through_main())
        return None

    def _plain_crashes(self, case: _Case) -> bool | None:
        """Tells whether the input crashes the fuzzed binary too, or None if that cannot be run."""
        if not self._plain:
            return None
        try:
            failure = case.run_on(self._plain, leaks=False)
        except BuildError:
            return None
        # A runtime, which libFuzzer links into plain builds too, turns the signal into an exit.
        return bool(
            failure and (failure.ending is Ending.SIGNALLED or "ERROR: " in failure.reports)
        )


def _needs_confirming(crash: TriagedCrash, known: _Known | None, case: _Case) -> bool:
    # The quick stack of a leak may end in an allocation wrapper, with any caller behind it.
    if not known or (crash.report.kind == LEAK and not crash.signature.conclusive):
        return True
    # Another input may repeat a flaky fault, so try ever more rarely. One that failed first in its
    # child most likely does, so those are counted apart.
    known.sightings[not case.before] += 1
    return known.fault.flaky and known.sightings[not case.before].bit_count() == 1


def _history(before: Sequence[Input]) -> tuple[bytes, ...]:
    """Returns the latest inputs that fit the limit, oldest first."""
    sizes = itertools.accumulate(len(each.data) for each in reversed(before))
    kept = sum(size <= _MAX_HISTORY_BYTES for size in sizes)
    return tuple(each.data for each in before[len(before) - kept :])
