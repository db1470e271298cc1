"""Fuzzes the harnesses that `sidecar build` has made, and judges what they find."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sidecar.bindings.cpu import usable_cores
from sidecar.cli.findings import findings_in
from sidecar.cli.harness_run import HarnessRun
from sidecar.cli.options import PATH, WithTargetArguments, fuzz_options, path_option
from sidecar.cli.rotation import fuzz_and_drain
from sidecar.cli.settings import settings_from
from sidecar.cli.summary import UNCHECKED, print_bugs, print_gaps
from sidecar.cli.terminal import console, print_line, say, shown
from sidecar.cli.views import funnel, warnings
from sidecar.daemon.lock import folder_lock
from sidecar.daemon.status import gaps
from sidecar.model.campaign import Campaign, Harnesses
from sidecar.model.errors import SetupError
from sidecar.model.text import counted, duration
from sidecar.project.harnesses import find_harnesses
from sidecar.project.record import FuzzRecord, read_fuzz_record, read_recipe
from sidecar.project.seeds import gather_dictionary, gather_seeds
from sidecar.report.baseline import read_baseline
from sidecar.report.describe import shell_line


@click.command(cls=WithTargetArguments)
@click.argument("folder", type=PATH, metavar="DIR")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@path_option("-o OUT", "The output directory. An earlier one is resumed.", "out", required=True)
@click.option(
    "--time",
    "seconds",
    type=click.FloatRange(min=1),
    metavar="SECONDS",
    help="How long to fuzz, for all harnesses together.  [default: until Ctrl-C]",
)
@path_option("--baseline FILE", "Known bugs, from `sidecar baseline`, which fail no run.")
@path_option("-i SEEDS", "A file or folder of seeds. May be repeated.", "seeds", multiple=True)
@click.option("--cores", type=click.IntRange(1, 1024), metavar="N", help="[default: all]")
@fuzz_options
def fuzz(
    folder: Path,
    names: tuple[str, ...],
    out: Path,
    seconds: float | None,
    baseline: Path | None,
    seeds: tuple[Path, ...],
    cores: int | None,
    drain: float,
    args: tuple[str, ...] | None,
    **flags: Any,
) -> int:
    """Fuzz the harnesses in DIR, or the programs named, and check them on their sanitizer builds.

    ARGS are for a program with a plain main, with @@ for the input file. Exits with 1 for a bug
    that is not in the baseline, and else with 4 if checks could not be done.
    """
    folder, home = folder.resolve(), Harnesses(Campaign.at(out).out)
    recipe, harnesses = read_recipe(folder), find_harnesses(folder, names, args or ())
    known = read_baseline(baseline) if baseline else set()
    given = settings_from({**flags, "out": home.out, "builds": [folder]})
    flags = given.model_dump(include=given.model_fields_set - {"out", "builds"})
    for path in (path for path in seeds if not path.exists()):
        raise SetupError(f"The seeds {path} do not exist. Check -i, or start without it.")
    if not home.file.exists() and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SetupError(f"{out} is in use, and not by `sidecar fuzz`. Give -o a new folder.")
    stale = [f"the last {kind} build was not made" for kind in recipe.failed] if recipe else []
    stale += (f"{h.name} has no {kind} build" for h in harnesses for kind in h.missing)

    with folder_lock(home.out, "Another `sidecar fuzz`"):
        record = read_fuzz_record(home) or FuzzRecord()
        record.source = recipe.source if recipe else None
        record.builds, record.unchecked = str(folder), []
        record.write(home)
        runs = [HarnessRun(each, Campaign.at(home.out / each.name), flags) for each in harnesses]
        for run in runs:
            notes = list(gather_seeds(run.harness, seeds, run.campaign))
            for note in (*notes, *gather_dictionary(run.harness, run.campaign)):
                say(f"{run.harness.name}: {note}")
        for gap in stale:
            say(f"Not everything will be checked: {gap}. Run `sidecar build` again.")
        cores = cores or max(int(usable_cores()), 1)
        how_long = f"for {duration(seconds)}" if seconds else "until Ctrl-C"
        listed = ", ".join(each.name for each in harnesses)
        print_line(f"Fuzzing {listed} on {counted(cores, 'core')}, {how_long}.")
        fuzz_and_drain(runs, home, record, cores, seconds or math.inf, drain)
        return _judge(home, record, runs, stale, known, baseline)


def _judge(
    home: Harnesses,
    record: FuzzRecord,
    runs: Sequence[HarnessRun],
    stale: Sequence[str],
    known: set[str],
    baseline: Path | None,
) -> int:
    """Prints the totals, the bugs and the gaps. Returns the exit status."""
    unchecked = [*stale, *(f"{run.harness.name} {run.trouble}" for run in runs if run.trouble)]
    unchecked += (f"{r.harness.name} had no turn" for r in runs if not (r.had_turn or r.trouble))
    if not home.campaigns():
        print_gaps(unchecked)
        return UNCHECKED
    with findings_in(home.out) as found:
        status, bugs = found.status(), found.bugs()
        listed = [bug for bug in bugs if known.isdisjoint(found.ids_of(bug))]
        # A harness that is gone, or was left out, has had no chance to show a fix.
        names = {(run.harness.name,) for run in runs}
        new = [
            bug
            for bug in listed
            if any(
                entry.harnesses in names and entry.state == "open" and not entry.is_doubtful
                for member in bug.members
                if not member.muted
                for entry in found.entries_of(member)
            )
        ]
    passing: list[str] = []  # which each harness's own status tells for as long as they last
    own = {each["name"]: each for each in status["harnesses"]}
    for run in (run for run in runs if run.had_turn and not run.trouble):
        name = run.harness.name
        passing += (f"{name}: {gap}" for gap in gaps(own[name], drained=run.drained))
        if not (run.has_executed and own[name]["checked"]):
            unchecked.append(f"{name}: no execution was checked")
    record.unchecked = list(unchecked)
    record.write(home)
    unchecked += passing

    for line in ("", funnel(status), *warnings(status)):
        console().print(line)
    print_bugs(listed, home.out)
    print()
    if status["backlog"]:
        print(f"Still owed a check: {counted(status['backlog'], 'input')}. The next run goes on.")
    print_gaps(unchecked)
    verdict = counted(len(new), "new bug") if new else "No new bug"
    if baseline:
        verdict += f"; {len(bugs) - len(listed):,} known from {baseline}"
    print_line(f"{verdict}.")
    if new:
        words = ["sidecar", "baseline", shown(home.out), "-o", str(baseline or "known-bugs.txt")]
        words += ["--add"] * bool(baseline)
        print(f"To accept what is known, for --baseline: {shell_line(words)}")
    return 1 if new else UNCHECKED * bool(unchecked)
