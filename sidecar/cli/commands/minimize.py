"""sidecar minimize"""

import contextlib
import time
from pathlib import Path
from typing import Any

import click

from sidecar.check.minimize import improvements
from sidecar.check.replay import Replayer, choose, replaying
from sidecar.cli.options import PATH, limit_options
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import say, shown, spinner
from sidecar.model.crash import Bug, Evidence
from sidecar.model.errors import SetupError
from sidecar.model.text import counted, printable
from sidecar.plugins import engine_for
from sidecar.report.files import write_for_user
from sidecar.store.catalog import Catalog
from sidecar.store.facts import LIMITS


@click.command()
@click.argument("out", type=PATH)
@click.argument("bug_id", metavar="ID")
@click.option("-w", "given", type=PATH, metavar="BUILD", help="Use this build, not the bug's own.")
@click.option("-o", "copy", type=PATH, metavar="FILE", help="Write the result here too.")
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
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        bug = catalog.bug(bug_id)
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        build, evidence = choose(database, bug, given, reuse=settings.reuse)
        candidates = (catalog.inputs(bug)[1], catalog.contents(bug, evidence).input)
        with replaying(database, bug, build, evidence, settings, engine_for) as replayer:
            judge = _Judge(replayer, bug, evidence)
            start = next(filter(judge.holds, candidates), None)
            if start is None:
                raise SetupError(
                    f"{bug.id} does not repeat on {shown(build.path)}, so it cannot be minimized. "
                    "Give -w a build that shows it."
                )
            best = _shrink(start, judge, seconds)
        with changing(database, campaign) as writer:
            writer.offer_smallest(bug.id, best, on_tie=True)
    if copy:
        write_for_user(copy, best)
    sizes = f"{counted(len(start), 'byte')} → {counted(len(best), 'byte')}"
    print(
        printable(f"{sizes} in {counted(judge.runs, 'run')}: {shown(copy or bug.smallest_input)}")
    )


class _Judge:
    """The same bug and the same kind, so that an overflow does not become a milder fault there."""

    def __init__(self, replayer: Replayer, bug: Bug, evidence: Evidence) -> None:
        self._replayer = replayer
        self._wanted = bug.id, evidence.kind
        self.runs = 0

    def holds(self, data: bytes) -> bool:
        self.runs += 1
        quick = self._replayer.show(data, detailed=False)
        # A quick stack may be too short to tell whose fault it is.
        doubtful = any(not each.fault.signature.conclusive for each in quick)
        faults = self._replayer.show(data) if doubtful else quick
        return any((each.bug, each.fault.report.kind) == self._wanted for each in faults)


def _shrink(best: bytes, judge: _Judge, seconds: float) -> bytes:
    deadline = time.monotonic() + seconds

    def holds(data: bytes) -> bool:
        if time.monotonic() > deadline:
            say("The time is up. Run it again to go on from here.")
            raise TimeoutError
        return judge.holds(data)

    with contextlib.suppress(KeyboardInterrupt, TimeoutError), spinner("Minimizing") as tell:
        for better in improvements(best, holds):
            best = better
            tell(f"Minimizing: {counted(len(best), 'byte')}")
    return best
