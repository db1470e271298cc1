"""Checks given inputs once, without a daemon."""

import contextlib
import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sidecar.check.given import GivenInputs, check_inputs
from sidecar.cli.options import PATH, WithTargetArguments, check_options, json_option, path_option
from sidecar.cli.settings import settings_from
from sidecar.cli.terminal import console, print_json, print_line, say, spinner
from sidecar.cli.views import bug_table, by_urgency, print_bug
from sidecar.daemon import logs
from sidecar.daemon.lock import CampaignLock
from sidecar.execute.builds import inspect_builds
from sidecar.intake.files import list_files, read_files, source_of
from sidecar.launch.campaign import find_target
from sidecar.model.build import Target
from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug
from sidecar.model.text import counted
from sidecar.plugins import engine_for
from sidecar.report.describe import bug_json, reproduce_command
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import Json

_SOURCES_SHOWN = 3


@click.command(cls=WithTargetArguments)
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@path_option("-o OUT", "Keep the bugs in this output directory.", "out")
@check_options
@json_option
def check(inputs: tuple[Path, ...], out: Path | None, as_json: bool, **flags: Any) -> int:
    """Check files, folders or a recording once. Exits with 1 if there is a bug.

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
        target = find_target(database, campaign, settings) or Target()
        with spinner("Checking") as tell:
            outcome = check_inputs(
                *(database, settings, engine_for, builds, target, read_files(files, say)),
                on_progress=lambda done: tell(f"Checking: {done:,} done"),
            )

        catalog, counts = Catalog(database, campaign), outcome.crashes
        seen = [replace(bug, count=counts[bug.id]) for bug in catalog.bugs() if bug.id in counts]
        found = by_urgency(seen)
        paths = {source_of(file): file for file in files}
        if as_json:
            print_json([_as_json(catalog, bug, outcome, paths, kept=bool(out)) for bug in found])
        else:
            _print(catalog, found, outcome, paths)
    return int(any(not bug.muted for bug in found))


def _own_file(bug: Bug, outcome: GivenInputs, paths: dict[str, Path]) -> Path | None:
    """Returns the user's file that showed the bug first. An input from a recording has none."""
    path = paths.get(next(iter(outcome.sources[bug.id])))
    return path.absolute() if path else None


def _as_json(
    catalog: Catalog, bug: Bug, outcome: GivenInputs, paths: dict[str, Path], *, kept: bool
) -> Json:
    fields = bug_json(bug)
    fields["inputs"] = [str(paths.get(source, source)) for source in outcome.sources[bug.id]]
    fields["report_text"] = catalog.contents(bug, bug.lead).report
    if not kept:  # the files go with the temporary directory
        file = _own_file(bug, outcome, paths)
        fields["input"] = file and str(file)
        fields["reproduce"] = file and reproduce_command(bug.lead, file)
        fields.update(reports=[], crash_files=[], smallest_input=None, preceding_inputs=None)
    return fields


def _print(
    catalog: Catalog, found: list[Bug], outcome: GivenInputs, paths: dict[str, Path]
) -> None:
    for bug in (bug for bug in found if not bug.muted):
        sources = list(outcome.sources[bug.id])
        more = ", and others" if len(sources) > _SOURCES_SHOWN else ""
        lines = [("Inputs", ", ".join(sources[:_SOURCES_SHOWN]) + more)]
        if file := _own_file(bug, outcome, paths):
            lines.append(("Reproduce", reproduce_command(bug.lead, file)))
        print_bug(catalog, bug, lines)
    if found:
        console().print(bug_table(found), "", sep="")
    for kind, build, source in outcome.stalls[:20]:
        print_line(f"Not counted as a bug: {kind} on {build}: {source}")
    print(f"{counted(outcome.inputs, 'input')} checked, {counted(len(found), 'bug')}.")
