"""Shrinks a bug's input."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from sidecar.check.minimize import improvements
from sidecar.check.replay import Replayer, choose, replaying
from sidecar.check.same_cause import CauseTest
from sidecar.cli.findings import locate
from sidecar.cli.options import PATH, limit_options, path_option
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import print_line, progress, say, shown
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.text import counted, duration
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
    """Shrink a bug's input, keeping its cause. The result becomes its smallest input."""
    out, bug_id = locate(out, bug_id)
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        bug = catalog.bug(bug_id).standing  # a symptom, if only that is left
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        build, evidence = choose(database, bug, given, reuse=settings.reuse)
        candidates: tuple[bytes, ...] = (
            catalog.inputs(bug)[1],
            catalog.contents(bug, evidence).input,
        )
        candidates += tuple(catalog.other_inputs(bug, evidence))
        with ExitStack() as stack:

            def replayer_with(limits: Settings) -> Replayer:
                started = replaying(database, bug, build, evidence, limits, engine_for)
                return stack.enter_context(started)

            test = CauseTest(replayer_with(settings))
            start = next(filter(test.start_from, candidates), None)
            if start is None:
                others = " ".join(each.id for each in bug.symptoms if each.state != "fixed")
                instead = f", or minimize a symptom: {others}" * bool(others)
                raise SetupError(
                    f"{bug.id} does not repeat on {shown(build.path)}, so it cannot be minimized. "
                    f"Give -w a build that shows it{instead}."
                )
            if flags.get("timeout") is None:
                test.hurry(
                    start, lambda ms: replayer_with(settings.model_copy(update={"timeout": ms}))
                )
            best = _shrink(start, test, seconds)
        with changing(database, campaign) as writer:
            writer.offer_smallest(bug.id, best, on_tie=True)
    if copy:
        write_for_user(copy, best)
    sizes = f"{counted(len(start), 'byte')} → {counted(len(best), 'byte')}"
    print_line(f"{sizes} in {counted(test.runs, 'run')}: {shown(copy or bug.smallest_input)}")


def _shrink(start: bytes, test: CauseTest, seconds: float) -> bytes:
    """Returns the best input by the end, the deadline or Ctrl-C, and shows how it goes."""
    best, began = start, time.monotonic()
    title = f"Minimizing {counted(len(start), 'byte')}"
    with suppress(KeyboardInterrupt, TimeoutError), progress(title) as tell:

        def tick() -> None:
            if (spent := time.monotonic() - began) > seconds:
                say("The time is up. Run it again to go on from here.")
                raise TimeoutError
            runs = counted(test.runs, "run")
            tell(f"{title}: {len(best):,} left after {runs} and {duration(spent)}")

        for better in improvements(start, test.holds, tick):
            best = better
    return best
