"""Judges commits: builds each once, and runs the bug's input on it."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.bisect.builder import Builder, Built, NotBuilt
from sidecar.bisect.likeness import Site, is_same_bug
from sidecar.bisect.plan import Plan
from sidecar.bisect.walk import Verdict
from sidecar.check.proof import prove
from sidecar.check.replay import Replayer, replaying
from sidecar.execute.builds import inspect_binary
from sidecar.execute.executor import Engines
from sidecar.model.build import PLAIN
from sidecar.model.crash import Bug, Evidence, Fault
from sidecar.model.errors import BuildError, SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import LIBRARY_PATH, Target
from sidecar.oracles import oracle_named
from sidecar.oracles.base import LEAK
from sidecar.store.catalog import Catalog

WORKING_TREE = "the working tree"  # in place of a commit
_TRIES, _FLAKY_TRIES = 5, 100
SOURCE_SUFFIXES = ("c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "inl", "y", "l")
_HIDDEN = "stops at another bug"


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    reason: str = ""  # for a skip, to follow "it"


@dataclass
class Trials:
    """The verdicts on commits for one bug. `on_end` also gets the seconds that one took."""

    catalog: Catalog
    bug: Bug
    plan: Plan
    builder: Builder
    settings: Settings
    engines: Engines
    kept: list[Path]  # as they are now, at every commit
    tries: int | None
    on_start: Callable[[str], None]
    on_end: Callable[[str, Trial, float], None]

    def __post_init__(self) -> None:
        evidence = self.plan.evidence
        self._site = _site_in(self.bug, evidence)
        # A commit is good only if the other callers' inputs and the symptoms' are clean too.
        self._others = [
            (member.id, _site_in(member, each), data)
            for member in self.bug.members
            for each in member.evidence
            if member.harnesses[:1] == self.bug.harnesses[:1] and each.build == evidence.build
            for data in self._inputs(member, each)
        ]
        self.done: dict[str, Trial] = {}
        self.is_flaky = evidence.flaky
        self.first_failure = ""  # the log of the first build that failed
        self._contents = self.catalog.contents(self.bug, evidence)
        self._shown_by: set[str] = set()  # the names of the programs that have shown it
        self._sequel: Site | None = None  # a crash that follows it in its own run

    def _inputs(self, bug: Bug, evidence: Evidence) -> list[bytes]:
        kept = self.catalog.reproducer_inputs(bug, evidence).values()
        return list(dict.fromkeys((self.catalog.contents(bug, evidence).input, *kept)))

    @property
    def runs(self) -> int:
        """How many must be clean for a commit to be."""
        return self.tries or (_FLAKY_TRIES if self.is_flaky else _TRIES)

    def judge(self, commit: str) -> Verdict:
        if commit not in self.done:
            began = time.monotonic()
            self.on_start(commit)
            trial = self._try(commit)
            self.done[commit] = trial
            self.on_end(commit, trial, time.monotonic() - began)
        return self.done[commit].verdict

    def _try(self, commit: str) -> Trial:
        checkout, kept = self.builder.checkout, self.kept
        if commit == WORKING_TREE:
            commit, kept = checkout.original.run("rev-parse", "HEAD"), [self.plan.repository]
        try:
            return self._run(self.builder.make(commit, kept))
        except NotBuilt as error:
            log = self.builder.build.log.read_text(errors="replace")
            if str(error).startswith("does not build"):
                self.first_failure = self.first_failure or log
            return Trial(Verdict.SKIP, str(error))
        except BuildError as error:
            said = error.cause.replace(f"{self.builder.build.copy}/", "")
            return Trial(Verdict.SKIP, f"cannot be run: {said}")

    def _run(self, built: Built) -> Trial:
        evidence, contents = self.plan.evidence, self._contents
        build = inspect_binary(built.program, reuse=self.settings.reuse)
        if evidence.build != PLAIN and not build.can_show(evidence.sanitizer):
            title = oracle_named(evidence.sanitizer).title
            return Trial(Verdict.SKIP, f"builds {built.program.name} without {title}")
        # The commit's own libraries go before any of today's that the library path leads to.
        build = replace(build, run_path=(*build.run_path, *map(str, built.libraries)))
        target = evidence.target or Target(args=evidence.command[1:])
        if built.libraries:
            paths = (os.environ.get(LIBRARY_PATH), target.stated.get(LIBRARY_PATH))
            path = ":".join(filter(None, (*map(str, built.libraries), *paths)))
            stated = {**target.stated, LIBRARY_PATH: path}
            target = replace(target, stated=stated, unset=(LIBRARY_PATH,))
            evidence = replace(evidence, target=target)

        arguments = self.catalog.database, self.bug, build, evidence, self.settings, self.engines
        with replaying(*arguments) as replayer:
            hindrance, has_run_through = "", False
            for attempt in range(self.runs):
                history = contents.history if attempt % 2 else ()
                faults = [each.fault for each in replayer.show(contents.input, after=history)]
                if ours := [
                    each for each in faults if self._is(each, self.bug.id, self._site, replayer)
                ]:
                    self._refuse_todays_code(ours[0])
                    self.is_flaky |= attempt > 0
                    self._shown_by.add(built.program.name)
                    later = [e for e in faults[faults.index(ours[-1]) + 1 :] if e.report.is_fatal]
                    if later and not self._sequel:  # then it may have hidden nothing before
                        self._sequel = _site_of(later[0])
                        self.done = {k: v for k, v in self.done.items() if _HIDDEN not in v.reason}
                    return Trial(Verdict.BAD)
                if replayer.last_stall:
                    return Trial(
                        Verdict.SKIP, f"ends in {replayer.last_stall} (--timeout, --memory)"
                    )
                if fatal := next(
                    (each for each in faults if self._hides_the_bug(each, built)), None
                ):
                    place = f" in {name}" if (name := fatal.signature.function) else ""
                    hindrance = f"{_HIDDEN}: {fatal.report.kind}{place}"
                else:
                    has_run_through = True
            for bug_id, site, data in self._others:
                if any(self._is(e.fault, bug_id, site, replayer) for e in replayer.show(data)):
                    return Trial(Verdict.BAD)
            if not has_run_through:
                return Trial(Verdict.SKIP, hindrance)
            doubt = None
            if built.is_guess and built.program.name not in self._shown_by:
                doubt = replayer.doubt(contents.input)
            elif self.settings.proof:
                subject = replayer.checker.subject
                doubt = prove(subject, None, [contents.input], replayer.workspace).doubt
        if doubt:
            said = doubt.replace(str(built.program), built.program.name)
            return Trial(Verdict.SKIP, f"proves nothing by a clean run: {said}")
        return Trial(Verdict.GOOD)

    def _is(self, fault: Fault, bug_id: str, ours: Site, replayer: Replayer) -> bool:
        """Tells whether a fault is the bug that has this id and site."""
        site = _site_of(fault)
        identities = replayer.identities
        known = identities.find(identities.as_shown_by(fault.signature, bug_id))
        # Without its text, a place is known by a position that other code may have had.
        if known == bug_id and (site.line == ours.line or site.kind == ours.kind):
            return True
        if known not in (None, bug_id) and site.line and ours.line:
            is_renamed = (site.function, site.file) != (ours.function, ours.file)
            if not (is_renamed and site.line == ours.line):  # which opens a new bug
                return False
        return is_same_bug(ours, site, _lines_of, self._defines)

    def _hides_the_bug(self, fault: Fault, built: Built) -> bool:
        """Tells whether another fault ends the run, and is not known to come after the bug."""
        site = _site_of(fault)
        is_later = self._sequel and is_same_bug(self._sequel, site, _lines_of, self._defines)
        return _ends_run(fault, built) and not is_later

    def _defines(self, function: str) -> bool:
        """Tells whether the commit in the worktree has a function of that name."""
        patterns = [f":(glob)**/*.{suffix}" for suffix in SOURCE_SUFFIXES]
        search = ("grep", "--no-index", "-hwF", "-e", function, "--", *patterns)
        found = self.builder.checkout.git.ask(*search) if function else None
        # Neither a call, a prototype nor a comment.
        head = rf"(?!\s*\*)(?:[\w\s:*&<>,]*[\s*&:])?{re.escape(function)}\s*\([^;]*(?:\{{|$)"
        return any(re.match(head, line) for line in (found or "").splitlines())

    def _refuse_todays_code(self, fault: Fault) -> None:
        file = Path(fault.signature.file or "")
        if file.is_absolute() and file.resolve() in self.builder.checkout.tracked:
            raise SetupError(
                f"The program runs code from your own {file}, and not from the commit under test. "
                "Give a command after `--` that builds all of it in the folder where it starts."
            )


def _site_in(bug: Bug, evidence: Evidence) -> Site:
    frames = evidence.stacks[0].frames if evidence.stacks else ()
    return Site.of(evidence.kind, evidence.severity, frames, bug.function, bug.called_from)


def _site_of(fault: Fault) -> Site:
    return Site.of(
        fault.report.kind,
        fault.severity,
        fault.report.frames,
        fault.signature.function,
        fault.called_from,
    )


def _lines_of(file: str) -> list[str]:
    return Path(file).read_text(errors="replace").splitlines() if os.path.isfile(file) else []


def _ends_run(fault: Fault, built: Built) -> bool:
    """Tells whether a fault keeps the program from going on, as UBSan's do not unless told to."""
    if fault.report.is_fatal or fault.report.kind == LEAK:
        return fault.report.is_fatal
    elf = Elf(built.program)
    stopping = {at for name, at in elf.symbols.items() if re.fullmatch("__ubsan_.*_abort", name)}
    return 0 in stopping or bool(stopping and elf.calls_any(stopping))
