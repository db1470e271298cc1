"""Shows that a build's checks mean something, or says why they may not.

A build is doubted only on what every sample shows. A run that crashes or hangs tells nothing here.
"""

import contextlib
import difflib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.check.program import Program, have_like_functions, key_of, overlap
from sidecar.execute.executor import Workspace
from sidecar.execute.forkserver import PROBES
from sidecar.execute.observer import MAX_BYTES, Observation, Observer
from sidecar.execute.recipe import Recipe
from sidecar.model.build import Driver, Style
from sidecar.model.crash import Evidence, Outline
from sidecar.model.errors import BuildError
from sidecar.model.job import Proven
from sidecar.model.text import printable
from sidecar.oracles import ORACLES
from sidecar.triage.names import ENTRIES

SAMPLES = 3
_IN_COMMON = 1 / 3  # of the functions that two builds of one program run
_NAMED = 3


@dataclass(frozen=True)
class Subject:
    """A binary to be observed. Its program is read only when it is needed."""

    recipe: Recipe
    program: Callable[[], Program]


@dataclass
class Runs:
    """What one binary did with the samples."""

    finished: dict[bytes, Observation]
    reached: set[str] | None = None  # on all of them together


def prove(
    build: Subject, plain: Subject | None, inputs: Sequence[bytes], workspace: Workspace
) -> Proven:
    """Raises BuildError if the build does not start."""
    samples = [data for data in dict.fromkeys(inputs) if 0 < len(data) <= MAX_BYTES][:SAMPLES]
    if not samples and build.recipe.build.style is Style.HARNESS:  # which is handed its input
        return Proven()
    with contextlib.closing(Observer(build.recipe, workspace)) as observer:
        seen = {data: observer.observe(data) for data in samples}
        # A program may go by a file's size without reading it.
        for data in PROBES[1:]:
            if not any(run.has_read and run.has_finished for run in seen.values()):
                seen[data] = observer.observe(data)
        finished = {data: run for data, run in seen.items() if run.has_finished}
        plugins = dict.fromkeys(str(path) for run in seen.values() for path in run.libraries)
        proven = Proven(has_finished=bool(finished), plugins=tuple(plugins))
        if finished and not any(run.has_read for run in seen.values()):
            last = next(iter(finished.values()))
            return replace(proven, doubt=_unread(build.recipe, last), reads_nothing=True)
        if doubt := _missing_file(observer, build, finished):
            return replace(proven, doubt=doubt)
        real = {data: finished[data] for data in samples if data in finished}
        if not plain or not real or not (theirs := _run_plain(plain, list(real), workspace)):
            return proven
        ours = _trace(observer, build.program(), {data: real[data] for data in theirs.finished})
    return replace(proven, doubt=compare(build, ours, plain, theirs))


def _run_plain(plain: Subject, samples: Sequence[bytes], workspace: Workspace) -> Runs | None:
    with (
        contextlib.suppress(BuildError),
        contextlib.closing(Observer(plain.recipe, workspace)) as o,
    ):
        seen = {data: o.observe(data) for data in samples}
        finished = {data: run for data, run in seen.items() if run.has_finished and run.has_read}
        return _trace(o, plain.program(), finished) if finished else None
    return None


def _trace(observer: Observer, program: Program, finished: dict[bytes, Observation]) -> Runs:
    """Runs the samples again with breakpoints, which count only if they disturb no run."""
    reached: set[str] = set()
    for data, before in finished.items():
        run = observer.observe(data, program.functions)
        if run.reached is None or not run.has_finished or run.status != before.status:
            return Runs(finished)
        reached |= run.reached
    return Runs(finished, reached)


def _missing_file(
    observer: Observer, build: Subject, finished: dict[bytes, Observation]
) -> str | None:
    """Says so if the build ends on every input right after it has looked for one file in vain."""
    if len({run.missing for run in finished.values()}) != 1:
        return None
    data, first = next(iter(finished.items()))
    if not first.missing:
        return None
    program = build.program()
    runs = [observer.observe(each, program.functions) for each in (data, PROBES[1])]
    if any(run.missing != first.missing or run.went_on or run.reached is None for run in runs):
        return None
    if not first.status and not program.with_inlined(program.defined - (runs[0].reached or set())):
        return None  # it has no other code to reach
    path, missing = build.recipe.build.path, printable(first.missing)
    return (
        f"{path} stops on every input when it does not find {missing}. "
        f"It {_ending(first)}. Check that {_surroundings(build.recipe)}."
    )


def _unread(recipe: Recipe, run: Observation) -> str:
    target = recipe.target
    by_file = target.names_its_file or target.implicit_file
    way = f"the file {Path(target.input_name).name}" if by_file else "standard input"
    remedy = "Check the target's arguments after `--`, with @@ if it takes a file"
    missing = f"does not find {printable(run.missing)}, and " * bool(run.missing)
    return (
        f"{recipe.build.path} never reads its input, which is {way}. It {missing}{_ending(run)}. "
        f"{remedy}, and that {_surroundings(recipe)}."
    )


def _ending(run: Observation) -> str:
    lines = [line.strip() for line in run.stderr.splitlines() if line.strip()]
    said = f', saying "{printable(lines[-1][:200])}"' if lines else ""
    return f"exits with status {run.status}{said}"


def _surroundings(recipe: Recipe) -> str:
    """Names what a program that stops early may lack."""
    target, variables = recipe.target, recipe.variables
    words = "it has the files and variables that it needs"
    if target.directory:
        words += f" in {target.directory}"
        words += " (to try another folder, start there)" * target.is_guess
    if secrets := [name for name in target.withheld if name not in variables]:
        words += f"; {', '.join(secrets[:_NAMED])} looked secret and must be set again"
    return words


def compare(build: Subject, ours: Runs, plain: Subject, theirs: Runs) -> str | None:
    """Says how a build differs from the fuzzed binary, if that is too much for one program."""
    path, other = build.recipe.build.path, plain.recipe.build.path
    program, fuzzed = build.program(), plain.program()
    if ours.reached is not None and theirs.reached is not None:
        ran, wanted = program.with_inlined(ours.reached), fuzzed.with_inlined(theirs.reached)
        # Without debug information, a function that was inlined leaves no name behind.
        can_tell = program.defined and (program.entry_file or len(wanted) >= 8)
        is_strange = can_tell and wanted and len(wanted & program.names) < _IN_COMMON * len(wanted)
        are_apart = program.is_small and fuzzed.is_small and not program.sources & fuzzed.sources
        are_apart = are_apart or overlap(ran, wanted) < _IN_COMMON
        if is_strange or (are_apart and _are_other_sources(program, fuzzed)):
            return (
                f"{path} seems to be another program than the fuzzed {other}. On the same inputs "
                f"it runs {_some(ran - wanted, program)}, and that runs "
                f"{_some(wanted - ran, fuzzed)}. Give -w a build of the fuzzed program."
            )
        shared = theirs.reached & program.defined & wanted
        if len(shared - ran) > len(shared) * 3 / 4:
            return (
                f"{path} stops before the code that the fuzzed {other} reaches, such as "
                f"{_some(shared - ran, fuzzed)}. It {_ending(next(iter(ours.finished.values())))}. "
                f"Check that it is built alike, and that {_surroundings(build.recipe)}."
            )
    # An exit status compares only where each input has a `main` of its own.
    both = build.recipe.build, plain.recipe.build
    if all(each.style is Style.MAIN and each.driver is Driver.OWN for each in both):
        accepted = [ours.finished[data] for data, run in theirs.finished.items() if not run.status]
        if accepted and all(run.status for run in accepted):
            return (
                f"{path} {_ending(accepted[0])} on inputs that the fuzzed {other} accepts. "
                f"Check that it is built alike, and that {_surroundings(build.recipe)}."
            )
    return None


def _are_other_sources(first: Program, second: Program) -> bool:
    files = first.entry_file, second.entry_file
    if not files[0] or not files[1] or os.path.basename(files[0]) == os.path.basename(files[1]):
        return False
    try:  # one may be an edited copy of the other
        ours, theirs = (Path(file).read_bytes().splitlines() for file in files if file)
    except OSError:
        return True
    return difflib.SequenceMatcher(None, ours, theirs).quick_ratio() < 0.8


def _some(names: set[str], program: Program) -> str:
    listed = ", ".join(sorted(names)[:_NAMED]) + " and more" * (len(names) > _NAMED)
    return printable(listed or os.path.basename(program.entry_file or "") or "only its main")


def why_not_fixed(
    build: Subject, outline: Outline, evidence: Evidence, data: bytes, workspace: Workspace
) -> str | None:
    """Says why a clean run of a bug's input on a build shows no fix, or returns None if it does."""
    recipe, path, before = build.recipe, build.recipe.build.path, evidence.outline
    if evidence.sanitizer in ORACLES and not recipe.build.can_show(evidence.sanitizer):
        return f"{path} lacks {ORACLES[evidence.sanitizer].title}."
    if before and before.content == outline.content:
        return f"{path} has not changed, so something in its surroundings has."
    if secrets := [name for name in recipe.target.withheld if name not in recipe.variables]:
        return (
            f"It was found with {', '.join(secrets)} set, which looked secret and was not stored."
        )
    if not recipe.settings.proof:
        return None
    if doubt := prove(build, None, [data], workspace).doubt:
        return doubt

    frames = [
        frame for frame in (evidence.stacks[0].frames if evidence.stacks else ()) if frame.own
    ]
    entry = next((f for name in ENTRIES for f in frames if f.function == name and f.file), None)
    entry_file = before.entry_file if before else entry and os.path.basename(entry.file or "")
    same_entry = not entry_file or not outline.entry_file or entry_file == outline.entry_file
    program = build.program()
    way = [key_of(f.function) for f in reversed(frames) if f.function and f.function not in ENTRIES]
    if before:
        alike = have_like_functions(before, outline)
    else:  # evidence from store 1 has only its stack
        alike = not way or not program.names or not program.names.isdisjoint(way)
    if alike and same_entry:
        return None
    # The source may have been renamed. Then the input still goes the way that it went.
    if way and len(data) <= MAX_BYTES:
        with contextlib.closing(Observer(recipe, workspace)) as observer:
            if way[0] in program.with_inlined(
                observer.observe(data, program.functions).reached or ()
            ):
                return None
    return f"{path} seems to be another program than {evidence.command[0]}, which showed it."
