"""Checks inputs on one build. A new fault is confirmed alone; a known one is only counted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sidecar.model.build import Build
from sidecar.model.crash import Crash, Fault, Stall
from sidecar.model.errors import BuildError
from sidecar.model.text import printable_lines
from sidecar.model.work import Ending, Failure, Input, Runner
from sidecar.triage import kinds
from sidecar.triage.notes import note_on_earlier, notes_on
from sidecar.triage.reader import ReportReader
from sidecar.triage.severity import judge
from sidecar.triage.sightings import Key, Sighter, Sighting, as_trail
from sidecar.triage.source import with_excerpts

_REPLAYS = 3
_WHOLE_BATCH_MS = 3_600_000
_MAX_HISTORY_BYTES = 16 << 20
_MAX_REMEMBERED = 1 << 14
STALLS_KEPT = 10  # of each kind, for each build
_STALLS = {Ending.TIMED_OUT: "timeout", Ending.OUT_OF_MEMORY: "out-of-memory"}


@dataclass
class Checked:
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


@dataclass
class _Known:
    fault: Fault
    smallest: int
    sightings: int = 1


@dataclass(frozen=True)
class _Case:
    """One input that failed, and the means to run it again."""

    input: Input
    before: Sequence[Input]  # in the same child
    runner: Runner
    plain: Runner | None
    leaks: bool


@dataclass(frozen=True)
class Replayed:
    faults: Sequence[Fault] = ()
    stall: str | None = None  # its kind; a run that was cut short proves no fault absent


class _MainMatters(Exception):
    pass


class Examiner:
    """Shared by the threads that check one build, each of which brings its own runners.

    Two of them may confirm the same new fault at once, which costs a little and harms nothing.
    """

    def __init__(
        self,
        build: Build,
        foreign_libraries: Sequence[str] = (),
        suppression_files: Sequence[str] = (),
    ) -> None:
        self._reader = ReportReader(build)
        self._sighter = Sighter(self._reader, suppression_files)
        self._foreign_libraries = foreign_libraries
        self._known: dict[Key, _Known] = {}
        self._stalls: Counter[str] = Counter()

    def close(self) -> None:
        self._reader.close()

    def check(
        self,
        inputs: Sequence[Input],
        runner: Runner,
        plain: Runner | None = None,
        *,
        leaks: bool,
        slice_ms: int,
    ) -> Checked:
        ran = runner.run([each.data for each in inputs], leaks=leaks, slice_ms=slice_ms)
        checked = Checked(ran.done, ran.cpu_seconds, clean=ran.done)
        try:
            for failure in ran.failures:
                before = inputs[failure.first_in_child : failure.index]
                case = _Case(inputs[failure.index], before, runner, plain, leaks)
                self._examine(failure, case, checked)
        except _MainMatters:
            return self.check(inputs, runner, plain, leaks=leaks, slice_ms=slice_ms)
        return checked

    def examine_alone(
        self, given: Input, runner: Runner, *, detailed: bool = True, leaks: bool = True
    ) -> Replayed:
        """What one run of `given` shows, whatever is known already."""
        return self._replayed(runner.run_alone(given.data, leaks=leaks, detailed=detailed), given)

    def examine_after(self, history: Sequence[bytes], given: Input, runner: Runner) -> Replayed:
        """The same, when `history` has run before it in its child."""
        ran = runner.run([*history, given.data], leaks=True, slice_ms=_WHOLE_BATCH_MS)
        failure = next((each for each in ran.failures if each.index == len(history)), None)
        return self._replayed(failure, given)

    def _replayed(self, failure: Failure | None, given: Input) -> Replayed:
        sightings = as_trail(self._sighter.fully(failure))
        faulty = [each for each in sightings if each.report.kind not in kinds.OUT_OF_MEMORY]
        stall = "out-of-memory" if len(faulty) < len(sightings) else None
        if failure and not any(each.is_fatal for each in sightings):
            stall = _STALLS.get(failure.ending)
        return Replayed([self._fault(each, given, 1, 1) for each in faulty], stall)

    def _examine(self, failure: Failure, case: _Case, checked: Checked) -> None:
        sightings = self._sighter.quickly(failure)
        fatal = any(sighting.is_fatal for sighting in sightings)
        checked.clean -= fatal
        if not fatal and failure.ending in _STALLS:
            again = self._confirm_stall(failure, case, checked)
            if again is not failure:  # the second run went further, and its word stands
                if again:
                    self._examine(again, replace(case, before=()), checked)
                return
            checked.clean -= 1
        if any(sighting.report.kind in kinds.OUT_OF_MEMORY for sighting in sightings):
            checked.stalls.append(self._stall("out-of-memory", case.input, failure.reports))
        elif any(self._needs_confirming(sighting) for sighting in sightings):
            checked.crashes += self._confirm(self._sighter.fully(failure), case)
        else:
            checked.crashes += (self._count(sighting, case) for sighting in sightings)

    def _needs_confirming(self, sighting: Sighting) -> bool:
        known = self._known.get(sighting.key)
        # The quick stack of a leak may end in an allocation wrapper, with any caller behind it.
        if not known or (sighting.report.kind == kinds.LEAK and not sighting.signature.conclusive):
            return True
        known.sightings += 1
        # Another input may repeat what the first did not. Try ever more rarely.
        return known.fault.flaky and known.sightings.bit_count() == 1

    def _count(self, sighting: Sighting, case: _Case) -> Crash:
        known = self._known[sighting.key]
        size = len(case.input.data)
        verified = False
        if size < known.smallest and not known.fault.flaky:
            known.smallest = size
            verified = not case.before or self._repeats(sighting, case)
        return Crash(known.fault, case.input, verified)

    def _repeats(self, sighting: Sighting, case: _Case) -> bool:
        failure = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=False)
        return bool(failure and any(map(sighting.resembles, self._sighter.quickly(failure))))

    def _confirm(self, first: list[Sighting], case: _Case) -> list[Crash]:
        failure = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=True)
        full = as_trail(self._sighter.fully(failure))
        # A main may well hide a fault with an empty input, or a read past the input's end.
        comparable = full and case.input.data and not any(each.is_at_our_buffer for each in full)
        if comparable and case.runner.needs_main(case.input.data, leaks=case.leaks):
            raise _MainMatters
        plain_crashes = _plain_crashes(case)
        faults = {
            sighting.key: self._fault(sighting, case.input, 1, 1, plain_crashes)
            for sighting in full
        }
        aliases = {}
        for sighting in first:
            twins = [other.key for other in full if sighting.resembles(other)]
            if twins:
                aliases[sighting.key] = sighting.key if sighting.key in twins else twins[0]
                continue
            repeats = sum(self._repeats(sighting, case) for _ in range(_REPLAYS))
            fault = self._fault(sighting, case.input, _REPLAYS, repeats, plain_crashes)
            faults[sighting.key] = replace(
                fault, history=_history(case.before) if fault.flaky else ()
            )

        for key, target in {**{key: key for key in faults}, **aliases}.items():
            known = self._known.get(key)
            if known.fault.flaky if known else len(self._known) < _MAX_REMEMBERED:
                sightings = known.sightings if known else 1
                self._known[key] = _Known(faults[target], len(case.input.data), sightings)
        return [Crash(fault, case.input, not fault.flaky) for fault in faults.values()]

    def _fault(
        self,
        sighting: Sighting,
        given: Input,
        replays: int,
        repeats: int,
        plain_crashes: bool | None = None,
    ) -> Fault:
        signature = sighting.signature
        stderr = sighting.stderr if kinds.family(sighting.report.kind) == "abort" else ""
        report = self._reader.render(sighting.report, signature.file, signature.line, stderr)
        report = with_excerpts(report)
        notes = list(notes_on(report, signature, self._foreign_libraries))
        if sighting.after:
            notes.append(note_on_earlier(sighting.after.report, sighting.after.signature))
        severity, reason = judge(report)
        return Fault(
            signature,
            report,
            given,
            replays,
            repeats,
            severity,
            reason,
            plain_crashes,
            (),
            tuple(notes),
        )

    def _confirm_stall(self, failure: Failure, case: _Case, checked: Checked) -> Failure | None:
        """Returns `failure` if it was a stall, else how the input ends when it has more time."""
        kind = _STALLS[failure.ending]
        # In a child that ran other inputs, their memory may be what ran out.
        if self._stalls[kind] >= STALLS_KEPT and (kind == "timeout" or not case.before):
            checked.stalls.append(Stall(kind, case.input, None))
            return failure
        again = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=False)
        if not again or again.ending not in _STALLS:
            return again
        checked.stalls.append(self._stall(_STALLS[again.ending], case.input, again.stack))
        return failure

    def _stall(self, kind: str, given: Input, raw: str) -> Stall:
        self._stalls[kind] += 1
        stack = self._reader.render_stacks(raw).split("\n")
        frames = "".join(f"{line}\n" for line in stack if line.lstrip().startswith("#"))
        return Stall(kind, given, printable_lines(frames))


def _history(before: Sequence[Input]) -> tuple[bytes, ...]:
    """The latest inputs that fit, oldest first."""
    kept: list[bytes] = []
    room = _MAX_HISTORY_BYTES
    for each in reversed(before):
        room -= len(each.data)
        if room < 0:
            break
        kept.append(each.data)
    return tuple(reversed(kept))


def _plain_crashes(case: _Case) -> bool | None:
    if not case.plain:
        return None
    try:
        failure = case.plain.run_alone(case.input.data, leaks=False, detailed=False)
    except BuildError:
        return None
    # A runtime, which libFuzzer links into plain builds too, turns the signal into an exit.
    return bool(failure and (failure.ending is Ending.SIGNALLED or "ERROR: " in failure.reports))
