"""Checks inputs on one build. A new fault is confirmed alone; a known one is only counted."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from sidecar.model.build import Build
from sidecar.model.crash import Crash, Fault, Report, Signature, Stall
from sidecar.model.errors import BuildError
from sidecar.model.text import printable_lines
from sidecar.model.work import Ending, Failure, Input, Runner
from sidecar.triage import kinds
from sidecar.triage.notes import note_on_earlier, notes_on
from sidecar.triage.reader import ReportReader
from sidecar.triage.severity import judge
from sidecar.triage.signature import sign
from sidecar.triage.source import source_lines, with_excerpts
from sidecar.triage.suppressions import Suppressions

_REPLAYS = 3
_WHOLE_BATCH_MS = 3_600_000
_MAX_HISTORY_BYTES = 16 << 20
_MAX_REMEMBERED = 1 << 14
STALLS_KEPT = 10  # of each kind, for each build

# All of a report that its signature depends on, found without parsing it.
_ESSENCE = re.compile(
    r"\+0x[0-9a-f]+\)|SUMMARY: \w+: [A-Za-z-]*|^\S+: runtime error: \w+|irect", re.M
)

_Key = tuple[str, str, str | None, str]


@dataclass
class Checked:
    done: int = 0
    cpu_seconds: float = 0
    clean: int = 0  # inputs that ran to their end
    crashes: list[Crash] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)


@dataclass(frozen=True)
class _Sighting:
    report: Report
    signature: Signature
    stderr: str = ""
    after: "_Sighting | None" = None  # the first of its run, if it is not that itself

    @property
    def key(self) -> _Key:
        signature = self.signature
        return self.report.kind, signature.by_position, signature.by_text, signature.family

    def resembles(self, other: "_Sighting") -> bool:
        """Where a wild access lands differs from run to run, and a quick stack may be cut short."""
        if self.signature.conclusive:
            return self.signature.by_position == other.signature.by_position
        return self.signature.family == other.signature.family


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
        self._suppressions = Suppressions(suppression_files)
        self._reader = ReportReader(build)
        self._foreign_libraries = foreign_libraries
        self._known: dict[_Key, _Known] = {}
        self._by_essence: dict[tuple[str, ...], list[_Sighting]] = {}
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
        for failure in ran.failures:
            before = inputs[failure.first_in_child : failure.index]
            self._examine(
                failure, _Case(inputs[failure.index], before, runner, plain, leaks), checked
            )
        return checked

    def examine_alone(
        self, given: Input, runner: Runner, *, detailed: bool = True, leaks: bool = True
    ) -> list[Fault]:
        """What one run of `given` shows, whatever is known already."""
        return self._faults(runner.run_alone(given.data, leaks=leaks, detailed=detailed), given)

    def examine_after(self, history: Sequence[bytes], given: Input, runner: Runner) -> list[Fault]:
        """The same, when `history` has run before it in its child."""
        ran = runner.run([*history, given.data], leaks=True, slice_ms=_WHOLE_BATCH_MS)
        failure = next((each for each in ran.failures if each.index == len(history)), None)
        return self._faults(failure, given)

    def _faults(self, failure: Failure | None, given: Input) -> list[Fault]:
        sightings = _as_trail(self._sightings(failure))
        return [
            self._fault(sighting, given, 1, 1)
            for sighting in sightings
            if sighting.report.kind not in kinds.OUT_OF_MEMORY
        ]

    def _sightings(self, failure: Failure | None) -> list[_Sighting]:
        if failure is None:
            return []
        reports = (
            self._reader.symbolize(raw, failure.stderr) for raw in self._reader.raw_reports(failure)
        )
        sightings = (
            _Sighting(report, sign(report, source_lines), failure.stderr)
            for report in reports
            if not self._suppressions.cover(report)
        )
        return _merged(sightings)

    def _quick_sightings(self, failure: Failure) -> list[_Sighting]:
        """As _sightings, but perhaps with the details of an earlier report just like this one."""
        essence = (str(failure.signal), *_ESSENCE.findall(failure.reports))
        if (sightings := self._by_essence.get(essence)) is None:
            if len(self._by_essence) >= _MAX_REMEMBERED:
                self._by_essence.clear()
            sightings = self._by_essence[essence] = [
                replace(each, report=replace(each.report, stacks=(), text=""))
                for each in self._sightings(failure)
            ]
        return sightings

    def _examine(self, failure: Failure, case: _Case, checked: Checked) -> None:
        sightings = self._quick_sightings(failure)
        fatal = any(_is_fatal(sighting.report) for sighting in sightings)
        checked.clean -= fatal
        if not fatal and failure.ending in (Ending.TIMED_OUT, Ending.OUT_OF_MEMORY):
            again = self._confirm_stall(failure, case, checked)
            if again is not failure:  # the second run went further, and its word stands
                if again:
                    self._examine(again, replace(case, before=()), checked)
                return
            checked.clean -= 1
        if any(sighting.report.kind in kinds.OUT_OF_MEMORY for sighting in sightings):
            checked.stalls.append(self._stall("out-of-memory", case.input, failure.reports))
        elif any(self._needs_confirming(sighting) for sighting in sightings):
            checked.crashes += self._confirm(self._sightings(failure), case)
        else:
            checked.crashes += (self._count(sighting, case) for sighting in sightings)

    def _needs_confirming(self, sighting: _Sighting) -> bool:
        known = self._known.get(sighting.key)
        # The quick stack of a leak may end in an allocation wrapper, with any caller behind it.
        if not known or (sighting.report.kind == kinds.LEAK and not sighting.signature.conclusive):
            return True
        known.sightings += 1
        # Another input may repeat what the first did not. Try ever more rarely.
        return known.fault.flaky and known.sightings.bit_count() == 1

    def _count(self, sighting: _Sighting, case: _Case) -> Crash:
        known = self._known[sighting.key]
        size = len(case.input.data)
        verified = False
        if size < known.smallest and not known.fault.flaky:
            known.smallest = size
            verified = not case.before or self._repeats(sighting, case)
        return Crash(known.fault, case.input, verified)

    def _repeats(self, sighting: _Sighting, case: _Case) -> bool:
        failure = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=False)
        return bool(failure and any(map(sighting.resembles, self._quick_sightings(failure))))

    def _confirm(self, first: list[_Sighting], case: _Case) -> list[Crash]:
        failure = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=True)
        full = _as_trail(self._sightings(failure))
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
        sighting: _Sighting,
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
        kind = "timeout" if failure.ending is Ending.TIMED_OUT else "out-of-memory"
        # In a child that ran other inputs, their memory may be what ran out.
        if self._stalls[kind] >= STALLS_KEPT and (kind == "timeout" or not case.before):
            checked.stalls.append(Stall(kind, case.input, None))
            return failure
        again = case.runner.run_alone(case.input.data, leaks=case.leaks, detailed=False)
        if not again or again.ending not in (Ending.TIMED_OUT, Ending.OUT_OF_MEMORY):
            return again
        kind = "timeout" if again.ending is Ending.TIMED_OUT else "out-of-memory"
        checked.stalls.append(self._stall(kind, case.input, again.stack))
        return failure

    def _stall(self, kind: str, given: Input, raw: str) -> Stall:
        self._stalls[kind] += 1
        stack = self._reader.render_stacks(raw).split("\n")
        frames = "".join(f"{line}\n" for line in stack if line.lstrip().startswith("#"))
        return Stall(kind, given, printable_lines(frames))


def _merged(sightings: Iterable[_Sighting]) -> list[_Sighting]:
    """UBSan and then ASan may report one access. That is one crash, named by the last report."""
    by_place: dict[object, _Sighting] = {}
    for sighting in sightings:
        if earlier := by_place.get(sighting.key[1:]):
            text = f"{earlier.report.text}\n{sighting.report.text}"
            sighting = replace(sighting, report=replace(sighting.report, text=text))
        by_place[sighting.key[1:]] = sighting
    return list(by_place.values())


def _as_trail(sightings: list[_Sighting]) -> list[_Sighting]:
    """Of one whole run. Leaks are reported last whenever they happened."""
    return [
        replace(each, after=sightings[0]) if index and each.report.kind != kinds.LEAK else each
        for index, each in enumerate(sightings)
    ]


def _is_fatal(report: Report) -> bool:
    return report.stated_file is None and report.kind != kinds.LEAK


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
