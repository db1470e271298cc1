"""Checks given inputs once, without a daemon."""

import contextlib
import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sidecar.check.given import Outcome, check_inputs
from sidecar.cli.options import PATH, WithTargetArguments, check_options, json_option, path_option
from sidecar.cli.settings import settings_from
from sidecar.cli.summary import UNCHECKED, print_gaps
from sidecar.cli.terminal import console, print_json, print_line, say, spinner
from sidecar.cli.views import bug_table, by_urgency, print_bug
from sidecar.daemon import logs
from sidecar.daemon.lock import CampaignLock
from sidecar.execute.builds import inspect_builds
from sidecar.intake.files import by_suffix, list_files, read_files, source_of
from sidecar.launch.campaign import find_target, own_target
from sidecar.model.build import Build, Style
from sidecar.model.campaign import Campaign
from sidecar.model.causes import as_causes
from sidecar.model.crash import Bug
from sidecar.model.target import Target
from sidecar.model.text import counted
from sidecar.plugins import engine_for
from sidecar.report.describe import bug_json, reproduce_command
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import Json
from sidecar.store.progress import Progress

_SOURCES_SHOWN, _STALLS_SHOWN = 3, 20


@click.command(cls=WithTargetArguments)
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@path_option("-o OUT", "Keep the bugs in this output directory.", "out")
@check_options
@json_option
def check(inputs: tuple[Path, ...], out: Path | None, as_json: bool, **flags: Any) -> int:
    """Check files, folders or a recording once. Exits with 1 for a bug, or 4 for a gap.

    ARGS are the target's arguments, with @@ for the input file. Without @@, the input is standard
    input. A harness needs none.
    """
    logs.configure(level=logging.WARNING)
    with contextlib.ExitStack() as stack:
        folder = out or stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-"))
        campaign = Campaign.at(folder)
        settings = settings_from({**flags, "out": campaign.out})
        builds, files = inspect_builds(settings), list_files(inputs)
        stack.enter_context(contextlib.closing(CampaignLock(campaign)))
        stack.callback(shutil.rmtree, campaign.scratch, ignore_errors=True)
        database = stack.enter_context(contextlib.closing(Database(campaign.store, create=True)))
        target = find_target(database, campaign, settings) or own_target(settings)
        if not target.plain:  # then no fuzzer's surroundings are to be kept
            had_daemon = any(each.version for each in Progress(database).builds().values())
            own = own_target(settings)
            target = replace(own, args=target.args) if had_daemon else own
        unread: list[str] = []
        groups = [
            (each, read_files(same, unread.append)) for each, same in _named(target, builds, files)
        ]
        with spinner("Checking") as tell:
            outcome = check_inputs(
                *(database, settings, engine_for, builds, groups),
                on_progress=lambda done: tell(f"Checking: {done:,} done"),
            )

        catalog, counts = Catalog(database, campaign), outcome.crashes
        seen = [replace(bug, count=counts[bug.id]) for bug in catalog.bugs() if bug.id in counts]
        found = by_urgency(as_causes(seen))
        paths = {source_of(file): file for file in files}
        for message in (*outcome.warnings, *outcome.doubts, *unread):
            say(message)
        if as_json:
            print_json([_as_json(catalog, bug, outcome, paths, kept=bool(out)) for bug in found])
        else:
            _print(catalog, found, outcome, paths)
            gaps = ["a build is in doubt"] * bool(outcome.doubts)
            print_gaps(gaps + [f"{counted(len(unread), 'input')} could not be read"] * bool(unread))
    return 1 if any(not bug.muted for bug in seen) else UNCHECKED * bool(outcome.doubts or unread)


def _named(
    target: Target, builds: list[Build], files: list[Path]
) -> list[tuple[Target, list[Path]]]:
    """Gives each file its own extension, unless the fuzzer has one or no build would see it."""
    sees_name = any(build.fitted_to(target).style is not Style.HARNESS for build in builds)
    if (
        not sees_name
        or not target.names_its_file
        or (target.plain and target.input_name != "input")
    ):
        return [(target, files)]
    groups = by_suffix(files).items()
    return [(replace(target, input_name=f"input{suffix}"), same) for suffix, same in groups]


def _own_file(bug: Bug, outcome: Outcome, paths: dict[str, Path]) -> Path | None:
    """Returns the user's file that showed the bug first. An input from a recording has none."""
    path = paths.get(next(iter(outcome.sources[bug.id])))
    return path.absolute() if path else None


def _as_json(
    catalog: Catalog, bug: Bug, outcome: Outcome, paths: dict[str, Path], *, kept: bool
) -> Json:
    fields = bug_json(bug)
    fields["inputs"] = [str(paths.get(source, source)) for source in outcome.sources[bug.id]]
    fields["report_text"] = catalog.contents(bug, bug.lead).report
    fields["symptoms"] = [_as_json(catalog, s, outcome, paths, kept=kept) for s in bug.symptoms]
    if not kept:  # the files go with the temporary directory
        file = _own_file(bug, outcome, paths)
        fields["input"] = file and str(file)
        fields["reproduce"] = file and reproduce_command(bug.lead, file)
        fields.update(reports=[], crash_files=[], smallest_input=None, preceding_inputs=None)
        fields["reproducers"] = []
    return fields


def _print(catalog: Catalog, found: list[Bug], outcome: Outcome, paths: dict[str, Path]) -> None:
    for bug in (bug for bug in found if bug.state != "muted"):
        sources = list(outcome.sources[bug.id])
        more = ", and others" if len(sources) > _SOURCES_SHOWN else ""
        lines = [("Inputs", ", ".join(sources[:_SOURCES_SHOWN]) + more)]
        if file := _own_file(bug, outcome, paths):
            lines.append(("Reproduce", reproduce_command(bug.lead, file)))
        print_bug(catalog, bug, lines)
    if found:
        console().print(bug_table(found), "", sep="")
    for kind, build, source in outcome.stalls[:_STALLS_SHOWN]:
        print_line(f"Not counted as a bug: {kind} on {build}: {source}")
    if len(outcome.stalls) > _STALLS_SHOWN:
        print(f"and {len(outcome.stalls) - _STALLS_SHOWN:,} more of those")
    print(f"{counted(outcome.inputs, 'input')} checked, {counted(len(found), 'bug')}.")
