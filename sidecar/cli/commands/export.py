"""Writes a folder that hands one bug to a maintainer."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from sidecar.check.replay import Replayer, choose, replaying
from sidecar.cli.findings import findings_in
from sidecar.cli.options import PATH, limit_options, path_option
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import opened
from sidecar.cli.terminal import print_line, say, shown, spinner
from sidecar.execute.builds import inspect_binary
from sidecar.execute.scratch import remove
from sidecar.model.build import Build, Driver, Style
from sidecar.model.campaign import Harnesses
from sidecar.model.crash import Bug, Evidence, Fault
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import LIBRARY_PATH, Target
from sidecar.model.text import counted
from sidecar.plugins import engine_for
from sidecar.report.export import MAIN, REPORT, SCRIPT, Export, Sample, export_files
from sidecar.report.export_script import FLAKY_TRIES
from sidecar.report.markdown import span
from sidecar.report.portable import named_paths, portable_call, secret_arguments
from sidecar.report.scrub import Scrubber
from sidecar.store.catalog import Catalog
from sidecar.store.facts import LIMITS

_TRIAL_SECONDS = 60
_MAX_CALLERS = 16


@dataclass(frozen=True)
class _Run:
    """A run that has just shown the bug."""

    build: Build
    evidence: Evidence
    fault: Fault
    earlier: Sequence[bytes]


@click.command()
@click.argument("out", type=PATH)
@click.argument("bug_id", metavar="ID")
@path_option("-o DIR", "A new or empty folder.  [default: bug-ID]", "folder")
@path_option("-w BUILD", "Confirm it on this build, not the bug's own.", "given")
@limit_options
def export(out: Path, bug_id: str, folder: Path | None, given: Path | None, **flags: Any) -> None:
    """Write a bug's small input, a report and a script for its maintainer, with no local path."""
    with findings_in(out) as found:
        cause = found.bug(bug_id)
        bug = cause.standing  # a symptom, if only that is left
        symptoms = [
            (each, found.catalog_of(each).inputs(each)[1])
            for each in cause.symptoms
            if each is not bug and each.state != "fixed"
        ]
        home = found.catalog_of(bug).campaign.out
        # The bug's own file may be a header from outside the repository.
        frames = (frame for stack in bug.lead.stacks for frame in stack.frames if frame.own)
        root = found.source_root([bug, *(replace(bug, file=frame.file) for frame in frames)])
    folder = folder or Path(f"bug-{bug.id}")
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{folder} exists already. Remove it, or give -o a new folder.")

    with opened(home) as (database, campaign), spinner("Confirming"):
        catalog = Catalog(database, campaign)
        bug = catalog.bug(bug.id)
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        run = _confirm(catalog, bug, given, settings, _scrubber(bug, home, root))
        made = _export(catalog, bug, run, root)
        others = _other_callers(catalog, made, run, settings)
        made = replace(made, samples=[*made.samples, *others], symptoms=symptoms)
    _write(folder, export_files(made))

    if bug.id != cause.id:
        say(f"{cause.id} is {cause.own_state} at its own place, so this is its symptom {bug.id}.")
    for warning in _warnings(made, folder, run):
        say(warning)
    size = counted(len(made.samples[0].data), "byte")
    print_line(f"{shown(folder)} has {REPORT}, {SCRIPT} and an input of {size}.")


def _scrubber(bug: Bug, out: Path, root: Path) -> Scrubber:
    frames = [frame for each in bug.evidence for stack in each.stacks for frame in stack.frames]
    places = [str(out), *(path for each in bug.evidence for path in named_paths(each))]
    secrets = [value for each in bug.evidence for value in secret_arguments(each.command[1:])]
    return Scrubber(frames, root, places, secrets)


def _confirm(
    catalog: Catalog, bug: Bug, given: Path | None, settings: Settings, scrubber: Scrubber
) -> _Run | None:
    """Finds the smallest stored input that shows the bug's most telling kind that still shows."""
    database = catalog.database
    stored = {*catalog.inputs(bug), *(catalog.contents(bug, each).input for each in bug.evidence)}
    inputs = [form for data in sorted(stored, key=len) for form in (scrubber.masked(data), data)]
    if given:  # one that cannot show the bug at all is the user's mistake
        choose(database, bug, given, reuse=settings.reuse)
    for evidence in bug.evidence:
        try:
            only = replace(bug, evidence=(evidence,))
            build, _ = choose(database, only, given, reuse=settings.reuse)
            with replaying(database, bug, build, evidence, settings, engine_for) as replayer:
                for data in dict.fromkeys(inputs):
                    if fault := _fault(replayer, data):
                        return _Run(build, evidence, fault, ())
                if evidence.flaky:
                    contents = catalog.contents(bug, evidence)
                    for attempt in range(FLAKY_TRIES):
                        earlier = contents.history if attempt % 2 else []
                        if fault := _fault(replayer, contents.input, earlier):
                            earlier = _needed(replayer, contents.input, earlier)
                            return _Run(build, evidence, fault, earlier)
        except SetupError as error:
            say(f"The {evidence.build} build cannot confirm it: {error}")
    return None


def _fault(replayer: Replayer, data: bytes, earlier: Sequence[bytes] = ()) -> Fault | None:
    faults = replayer.show(data, after=earlier)
    wanted = replayer.bug.id, replayer.evidence.kind
    return next((e.fault for e in faults if (e.bug, e.fault.report.kind) == wanted), None)


def _needed(replayer: Replayer, data: bytes, earlier: list[bytes]) -> list[bytes]:
    """Halves the earlier inputs for as long as one half will do."""
    while middle := len(earlier) // 2:
        halves = (earlier[middle:], earlier[:middle])
        if not (half := next((each for each in halves if _fault(replayer, data, each)), None)):
            break
        earlier = half
    return earlier


def _export(catalog: Catalog, bug: Bug, run: _Run | None, root: Path) -> Export:
    evidence = run.evidence if run else bug.lead
    contents, target = catalog.contents(bug, evidence), evidence.target or Target()
    suffix, build = Path(target.input_name).suffix, run.build if run else None
    if run:
        fault, report = run.fault, run.fault.report
        evidence = replace(
            evidence,
            summary=report.summary,
            stacks=report.stacks,
            severity=fault.severity,
            severity_reason=fault.severity_reason,
            notes=fault.notes,
        )
        bug = replace(bug, file=fault.signature.file, line=fault.signature.line)
        samples = [Sample(f"input{suffix}", fault.input.data, "the input", report.text)]
    else:
        smallest = catalog.inputs(bug)[1]
        samples = [Sample(f"input{suffix}", contents.input, "the input", contents.report)]
        if len(smallest) < len(contents.input):
            samples = [
                Sample(f"input{suffix}", smallest, "the smallest input"),
                replace(samples[0], name=f"reported{suffix}", purpose="the input of the report"),
            ]
        with contextlib.suppress(SetupError):
            build = inspect_binary(Path(evidence.command[0]))

    if build:
        is_harness = (
            build.driver is not Driver.OWN or build.fitted_to(target).style is Style.HARNESS
        )
    else:
        stack = {f.function for each in evidence.stacks for f in each.frames if f.own}
        is_called = "LLVMFuzzerTestOneInput" in stack and "main" not in stack
        is_harness = is_called or target.fuzzer == "libfuzzer"
    out = catalog.campaign.out
    scrubber = _scrubber(replace(bug, evidence=(evidence, *bug.evidence)), out, root)
    return Export(
        bug=bug,
        evidence=evidence,
        samples=samples,
        call=portable_call(evidence, scrubber, is_harness=is_harness),
        scrubber=scrubber,
        build=build,
        is_harness=is_harness,
        is_confirmed=bool(run),
        earlier=(run and run.earlier) or contents.history,
        is_our_build=Harnesses(out.parent).file.is_file(),
    )


def _other_callers(
    catalog: Catalog, made: Export, run: _Run | None, settings: Settings
) -> list[Sample]:
    """Returns an input for each further way to the bug, so that a fix of one does not pass."""
    bug, evidence = made.bug, made.evidence
    kept, suffix = catalog.reproducer_inputs(bug, evidence), Path(made.samples[0].name).suffix
    known = {run.fault.callers} if run else set()
    ways = {e.callers: e for e in evidence.reproducers if not e.fixed and e.callers not in known}
    given = {sample.data for sample in made.samples}
    chosen = [each for each in ways.values() if kept[each.number] not in given][:_MAX_CALLERS]
    if run and chosen:
        with replaying(catalog.database, bug, run.build, evidence, settings, engine_for) as again:
            chosen = [each for each in chosen if _fault(again, kept[each.number])]
    return [
        Sample(
            f"caller-{number}{suffix}",
            kept[each.number],
            f"shows it by way of {span(' ← '.join(each.functions))}",
        )
        for number, each in enumerate(chosen, 2)
    ]


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Writes every file or none, and replaces nothing."""
    is_new, written = not folder.exists(), []
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(content)
        mode = (folder / SCRIPT).stat().st_mode
        (folder / SCRIPT).chmod(mode | (mode & 0o444) >> 2)
    except OSError as error:
        for path in written:
            path.unlink()
        if is_new and written:
            remove(folder)
        raise SetupError(
            f"Cannot write {folder}: {error.strerror}. Give -o another folder."
        ) from error


def _warnings(made: Export, folder: Path, run: _Run | None) -> list[str]:
    """Says what the user should know before sending it. It tries the script, if that can be."""
    warnings = [*made.call.notes]
    warnings += (
        f"{name} is left out: it is large, unreadable, secret, or binary with local paths."
        for name in made.call.missing
    )
    if withheld := (made.evidence.target or Target()).withheld:
        warnings.append(f"If the program needs {', '.join(withheld)}, tell the maintainer.")
    inputs = [*(sample.data for sample in made.samples), *made.earlier]
    inputs += (data for _, data in made.symptoms)
    if any(made.scrubber.masked(data) != data for data in inputs):
        warnings.append("An input itself holds a local path or a secret, and may need it.")
    if not run:
        return [*warnings, "No build shows the bug now, so the report is the stored one."]

    command = ["sh", str(folder.absolute() / SCRIPT), str(run.build.path)]
    stated = (made.evidence.target or Target()).stated
    libraries = {name: value for name, value in stated.items() if name == LIBRARY_PATH}
    with contextlib.suppress(subprocess.TimeoutExpired), spinner("Trying the script"):
        tried = subprocess.run(
            command, env=libraries | os.environ, capture_output=True, timeout=_TRIAL_SECONDS
        )
        if tried.returncode != 1 and not made.call.missing:
            remedy = (
                "If the program reads files from its working directory, copy them to "
                f"{shown(folder / 'files')}."
            )
            if made.is_harness and run.build.driver is not Driver.OWN:
                remedy = f"The fuzzer's main may hide it, so try a build with {MAIN}. {remedy}"
            warnings.append(f"`{shlex.join(command)}` does not show the fault. {remedy}")
    return warnings
