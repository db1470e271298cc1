"""Runs inputs for one stored bug, beside any daemon and without its lock."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.checking.checker import Checker
from sidecar.daemon.target import stored_target
from sidecar.execution.builds import inspect_build
from sidecar.execution.runner import BuildRunner
from sidecar.model.build import Build, Target
from sidecar.model.crash import Bug, Evidence, Fault
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.work import Input
from sidecar.store.database import Database
from sidecar.store.identity import Identities
from sidecar.store.progress import Progress


@dataclass(frozen=True)
class Shown:
    fault: Fault
    bug: str | None  # None for one that the campaign has not seen


def _can_see(build: Build, evidence: Evidence) -> bool:
    leak = evidence.sanitizer == "lsan"
    return build.finds_leaks if leak else evidence.sanitizer in build.sanitizers


def choose(
    database: Database, bug: Bug, given: Path | None, *, reuse: bool
) -> tuple[Build, Evidence]:
    """The build to run, which is the bug's own unless one is given, and what it should show."""
    if given is None and bug.state == "fixed":  # by whichever file has taken its build's place
        given = Path(Progress(database).builds()[bug.lead.build].path)
    if given is None:
        present = [each for each in bug.evidence if os.path.exists(each.command[0])]
        if not present:
            raise SetupError(
                f"{bug.lead.command[0]}, which showed {bug.id}, is gone. Give -w a build."
            )
        return inspect_build(Path(present[0].command[0]), reuse=reuse), present[0]
    build = inspect_build(given, reuse=reuse)
    for evidence in bug.evidence:
        if _can_see(build, evidence):
            return build, evidence
    raise SetupError(
        f"{given} has no {bug.lead.sanitizer}, so it could not show {bug.id}, fixed or not. "
        f"Give -w a build like {bug.lead.command[0]}."
    )


class Replayer:
    def __init__(
        self,
        database: Database,
        bug: Bug,
        evidence: Evidence,
        checker: Checker,
        runner: BuildRunner,
    ) -> None:
        self._identities = Identities(database)
        self._bug, self._evidence = bug, evidence
        self._checker, self._runner = checker, runner
        self.last_stall: str | None = None

    def show(
        self, data: bytes, *, after: Sequence[bytes] = (), detailed: bool = True
    ) -> list[Shown]:
        """`after` runs first, in the same child."""
        examiner, given = self._checker.examiner, Input(data, "replay")
        if after:
            replayed = examiner.examine_after(after, given, self._runner)
        else:
            leaks = detailed or self._evidence.sanitizer == "lsan"
            replayed = examiner.examine_alone(given, self._runner, detailed=detailed, leaks=leaks)
        self.last_stall = replayed.stall
        shown = [Shown(each, self._identities.find(each.signature)) for each in replayed.faults]
        if any(each.bug == self._bug.id for each in shown):
            return shown
        return [
            replace(each, bug=self._bug.id) if self._is_edited(each) else each for each in shown
        ]

    def _is_edited(self, shown: Shown) -> bool:
        fault, bug = shown.fault, self._bug
        alike = shown.bug is None and fault.report.kind == self._evidence.kind
        return alike and self._identities.is_edit_of(fault.signature, bug.id, bug.function)


@contextlib.contextmanager
def replaying(
    database: Database, bug: Bug, build: Build, evidence: Evidence, settings: Settings
) -> Iterator[Replayer]:
    """With the arguments and options that found the bug. The user's own options come first."""
    for variable, value in evidence.options.items():
        os.environ.setdefault(variable, value)
    target = replace(stored_target(database) or Target(), args=evidence.command[1:])
    with (
        tempfile.TemporaryDirectory(prefix="sidecar-") as scratch,
        contextlib.closing(Checker(build, target, settings)) as checker,
        BuildRunner(checker.recipe, Path(scratch)) as runner,
    ):
        yield Replayer(database, bug, evidence, checker, runner)
