"""Runs a bug's input again, alone or in gdb."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import click

from sidecar.check.replay import choose, replaying
from sidecar.cli.findings import locate
from sidecar.cli.options import PATH, limit_options, path_option
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import opened
from sidecar.cli.summary import UNCHECKED
from sidecar.cli.terminal import print_bold, print_line, shown
from sidecar.execute.scratch import make_places
from sidecar.model.build import Build
from sidecar.model.crash import Evidence
from sidecar.model.errors import SetupError
from sidecar.model.target import Target
from sidecar.model.text import counted, printable_lines
from sidecar.oracles import oracle_named
from sidecar.oracles.base import LEAK
from sidecar.plugins import engine_for
from sidecar.report.describe import arguments_line, shell_line, variables_of
from sidecar.store.catalog import Catalog
from sidecar.store.facts import LIMITS

_FLAKY_TRIES = 10


@click.command()
@click.argument("out", type=PATH)
@click.argument("bug_id", metavar="ID")
@path_option("-w BUILD", "Another build, to test a fix.", "given")
@click.option("--gdb", is_flag=True, help="Run it in gdb, and stop at the fault.")
@limit_options
def repro(out: Path, bug_id: str, given: Path | None, gdb: bool, **flags: Any) -> int:
    """Run a bug's input again. Exits with 1 if it shows a bug, with 4 if that cannot be told."""
    out, bug_id = locate(out, bug_id)
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        bug = catalog.bug(bug_id)
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        build, evidence = choose(database, bug, given, reuse=settings.reuse)
        if gdb:
            _debug(build, evidence)
        with replaying(database, bug, build, evidence, settings, engine_for) as replayer:
            contents = catalog.contents(bug, evidence)
            # A flaky bug gets several tries, every other one after the inputs that preceded it.
            for attempt in range(_FLAKY_TRIES if evidence.flaky else 1):
                history = contents.history if attempt % 2 else ()
                faults = replayer.show(contents.input, after=history)
                if ours := [each for each in faults if each.bug == bug.id]:
                    break
            doubt = None if ours or replayer.last_stall else replayer.doubt(contents.input)
        muted = {each.id for each in catalog.bugs() if each.muted}
    others = [each for each in faults if each.bug != bug.id and each.bug not in muted]
    if replayer.last_stall and not (ours or others):
        ending = f"The run on {shown(build.path)} ended in {replayer.last_stall}, which is no fix."
        print_line(f"{ending} If the input needs more, raise --timeout or --memory.")
        return 1

    for each in ours or others:
        print(printable_lines(each.fault.report.text))
    verdict = "reproduces" if ours else "does not reproduce"
    print_bold(f"{bug.id} ({bug.title}) {verdict} on {shown(build.path)}.")
    if evidence.flaky and not ours:
        print(f"It is flaky, so {counted(_FLAKY_TRIES, 'clean run')} prove little.")
    for other in others:
        place = f" in {name}" if (name := other.fault.signature.function) else ""
        which = f"bug {other.bug}" if other.bug else "a bug that is new"
        print_line(f"The input also shows {which}: {other.fault.report.kind}{place}.")
    if doubt:
        print_line(f"That proves no fix: {doubt}")
    return 1 if ours or others else UNCHECKED * bool(doubt)


def _debug(build: Build, evidence: Evidence) -> NoReturn:
    if not shutil.which("gdb"):
        raise SetupError("gdb was not found. Install it; on Debian: apt-get install gdb")
    if evidence.kind == LEAK:
        raise SetupError(
            "A leak check cannot run under gdb. The report has the allocation's stack."
        )
    # gdb is to see signals first, and a report is to end in one. It starts the program with SHELL.
    stopping = "abort_on_error=1:detect_leaks=0:handle_abort=0"
    environment = {**evidence.options, **os.environ, "SHELL": shutil.which("bash") or "/bin/sh"}
    for variable in evidence.options:
        environment[variable] += f":{stopping}"
    commands = ["set breakpoint pending on"]
    if function := oracle_named(evidence.sanitizer).breakpoint:
        commands.append(f"break {function}")
    target = evidence.target or Target(input_name=evidence.input_file or Target.input_name)
    stated = {k: v for k, v in variables_of(evidence).items() if k not in evidence.options}
    if stated:  # for the program alone: neither gdb nor its shell is to load a preload
        words = (f"{name}={value}" for name, value in stated.items())
        commands.append(f"set exec-wrapper {shell_line(['env', *words])}")
    if evidence.input_file:  # the target opens it by itself, in its working directory
        places = make_places(Path(tempfile.mkdtemp(prefix="sidecar-")), target)
        shutil.copy(evidence.input, places.input)
        commands.append(f"set cwd {places.directory}")
    elif target.directory and os.path.isdir(target.directory):
        commands.append(f"set cwd {target.directory}")
    commands += (f"run {arguments_line(evidence)}", "backtrace")
    flags = [word for command in commands for word in ("-ex", command)]
    os.execvpe("gdb", ["gdb", "-q", *flags, str(build.path)], environment)
