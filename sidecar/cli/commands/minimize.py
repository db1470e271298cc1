"""Shrinks a bug's input."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from sidecar.check.minimize import improvements
from sidecar.check.replay import Replayer, choose, replaying
from sidecar.cli.findings import locate
from sidecar.cli.options import PATH, limit_options, path_option
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import print_line, say, shown, spinner
from sidecar.model.errors import SetupError
from sidecar.model.text import counted
from sidecar.plugins import engine_for
from sidecar.report.files import write_for_user
from sidecar.store.catalog import Catalog
from sidecar.store.facts import LIMITS


@click.command()
@click.argument("out", type=PATH)
@click.argument("bug_id", metavar="ID")
@path_option("-w BUILD", "Use this build, not the bug's own.", "given")
@path_option("-o FILE", "Write the result here too.", "copy")
@click.option(
    "--time",
    "seconds",
    type=click.FloatRange(min=0),
    default=300,
    metavar="SECONDS",
    help="Stop after this long, as Ctrl-C does, with the best so far.  [default: 300]",
)
@limit_options
def minimize(
    out: Path, bug_id: str, given: Path | None, copy: Path | None, seconds: float, **flags: Any
) -> None:
    """Shrink a bug's input, keeping the same bug. The result becomes its smallest input."""
    out, bug_id = locate(out, bug_id)
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        bug = catalog.bug(bug_id)
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        build, evidence = choose(database, bug, given, reuse=settings.reuse)
        candidates = (catalog.inputs(bug)[1], catalog.contents(bug, evidence).input)
        with replaying(database, bug, build, evidence, settings, engine_for) as replayer:
            test = _BugTest(replayer, bug.id, evidence.kind)
            start = next(filter(test.holds, candidates), None)
            if start is None:
                raise SetupError(
                    f"{bug.id} does not repeat on {shown(build.path)}, so it cannot be minimized. "
                    "Give -w a build that shows it."
                )
            best = start
            test.deadline = time.monotonic() + seconds
            with suppress(KeyboardInterrupt, TimeoutError), spinner("Minimizing") as tell:
                for best in improvements(start, test.holds):
                    tell(f"Minimizing: {counted(len(best), 'byte')}")
        with changing(database, campaign) as writer:
            writer.offer_smallest(bug.id, best, on_tie=True)
    if copy:
        write_for_user(copy, best)
    sizes = f"{counted(len(start), 'byte')} → {counted(len(best), 'byte')}"
    print_line(f"{sizes} in {counted(test.runs, 'run')}: {shown(copy or bug.smallest_input)}")


@dataclass
class _BugTest:
    """Tests inputs for one bug and kind, so that an overflow does not become a milder fault."""

    replayer: Replayer
    bug_id: str
    kind: str
    deadline: float = math.inf
    runs: int = 0

    def holds(self, data: bytes) -> bool:
        if time.monotonic() > self.deadline:
            say("The time is up. Run it again to go on from here.")
            raise TimeoutError
        self.runs += 1
        faults = self.replayer.show(data, detailed=False)
        # A quick stack may be too short to tell whose fault it is.
        if any(not each.fault.signature.conclusive for each in faults):
            faults = self.replayer.show(data)
        return (self.bug_id, self.kind) in ((each.bug, each.fault.report.kind) for each in faults)
