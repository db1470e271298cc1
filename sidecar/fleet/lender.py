"""Checks one batch for a box, with the daemon's own execution and triage."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sidecar.checking.checker import Checker, inspect_builds
from sidecar.execution.forkserver import Cancel
from sidecar.execution.runner import BuildRunner
from sidecar.fleet.exchange import build_id
from sidecar.fleet.messages import Batch, Outcome
from sidecar.ingest.target import target_from
from sidecar.model.build import INPUT_MARK, Target
from sidecar.model.crash import Crash, Fault, Signature
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings
from sidecar.model.work import Input
from sidecar.triage.examiner import Checked

_SLICE_MS = 1000
_MAX_SUFFIXES = 16
_MAX_REMEMBERED = 1 << 12


class Shelf:
    """A worker's builds, by id. Without arguments of its own, it has each build both for a file
    and for standard input. Safe for several threads."""

    def __init__(self, settings: Settings) -> None:
        targets = [Target(), Target((INPUT_MARK,))]
        if settings.args is not None:
            targets = [target_from(settings.args, settings.directory or Path.cwd())]
        made = [
            Checker(b, target, settings) for b in inspect_builds(settings) for target in targets
        ]
        self.checkers = {build_id(checker): checker for checker in made}
        self._by_suffix = {(key, ""): checker for key, checker in self.checkers.items()}
        self._lock = threading.Lock()

    def close(self) -> None:
        for checker in self._by_suffix.values():
            checker.close()

    def checker(self, build: str, suffix: str) -> Checker:
        with self._lock:
            if (build, suffix) not in self._by_suffix:
                if len(self._by_suffix) > len(self.checkers) + _MAX_SUFFIXES:
                    raise BuildError("Boxes have asked for too many kinds of input file.")
                recipe = self.checkers[build].recipe
                target = replace(recipe.target, input_name=f"input{suffix}")
                self._by_suffix[build, suffix] = Checker(recipe.build, target, recipe.settings)
            return self._by_suffix[build, suffix]


class Lender:
    """For one thread."""

    def __init__(self, shelf: Shelf, scratch: Path, cancel: Cancel) -> None:
        self._shelf, self._scratch, self._cancel = shelf, scratch, cancel
        self._runners: dict[Checker, BuildRunner] = {}
        self._told: dict[tuple[str, str, Signature], Fault] = {}  # by box and kind too

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def check(self, build: str, batch: Batch) -> Outcome:
        checker = self._shelf.checker(build, batch.suffix)
        if checker not in self._runners:
            self._runners[checker] = BuildRunner(checker.recipe, self._scratch, cancel=self._cancel)
        inputs, total = [Input(*each) for each in batch.inputs], Checked()
        while rest := inputs[total.done :]:
            runner = self._runners[checker]
            total.add(checker.examiner.check(rest, runner, leaks=batch.leaks, slice_ms=_SLICE_MS))
        index = {id(each): number for number, each in enumerate(inputs)}
        by_fault = total.by_fault()
        return Outcome.model_construct(
            ticket=batch.ticket,
            done=total.done,
            clean=max(total.clean, 0),
            timeout=checker.recipe.settings.timeout,
            memory=checker.recipe.settings.memory,
            cpu_seconds=total.cpu_seconds,
            faults=[self._fault_for(batch.box, checker, same) for same in by_fault],
            crashes=[
                (index[id(crash.input)], number, crash.verified)
                for number, same in enumerate(by_fault)
                for crash in same
            ],
            stalls=[(index[id(stall.input)], stall.kind, stall.report) for stall in total.stalls],
        )

    def _fault_for(self, box: str, checker: Checker, crashes: Sequence[Crash]) -> Fault:
        """A fault that is known here has the input that first showed it, perhaps another box's."""
        fault, given = crashes[0].fault, crashes[0].input
        key = box, fault.report.kind, fault.signature
        if key in self._told:
            return self._told[key]
        if all(crash.input is not fault.input for crash in crashes):
            shown = checker.examiner.examine_alone(given, self._runners[checker]).faults
            unrepeated = replace(fault, input=given, replays=1, repeats=0, history=())
            fault = next((each for each in shown if each.signature == fault.signature), unrepeated)
        if not fault.flaky:
            if len(self._told) >= _MAX_REMEMBERED:
                self._told.clear()
            self._told[key] = fault
        return fault
