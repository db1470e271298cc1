"""Finds the commit that brought a bug in, or that fixed it."""

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from sidecar.bisect.builder import Builder
from sidecar.bisect.git import Git, require_git
from sidecar.bisect.plan import Plan, make_plan
from sidecar.bisect.search import NothingTestable, Search
from sidecar.bisect.trials import WORKING_TREE, Trial, Trials
from sidecar.cli.findings import findings_in
from sidecar.cli.options import PATH, WithCommand, json_option, limit_options, path_option
from sidecar.cli.settings import replay_settings
from sidecar.cli.store import changing, opened
from sidecar.cli.summary import UNCHECKED
from sidecar.cli.terminal import print_bold, print_json, spinner
from sidecar.execute.scratch import remove
from sidecar.model.bisection import Direction
from sidecar.model.campaign import Harnesses
from sidecar.model.errors import SetupError
from sidecar.model.text import duration, printable, printable_lines
from sidecar.plugins import engine_for
from sidecar.project import advice
from sidecar.project.build import require_compilers
from sidecar.project.record import read_fuzz_record
from sidecar.report.bisection import answer_lines
from sidecar.report.describe import labelled, shell_line
from sidecar.store.catalog import Catalog
from sidecar.store.facts import LIMITS

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command(cls=WithCommand)
@click.argument("out", type=PATH)
@click.argument("bug_id", metavar="ID")
@click.option("--good", metavar="REV", help="A commit that does not show the bug.")
@click.option("--bad", metavar="REV", help="A commit that shows it.")
@click.option("--introduced", is_flag=True, help="Find where it came in, even if it is fixed.")
@click.option("--fixed", is_flag=True, help="Find its fix.")
@path_option("--repo DIR", "The repository.  [default: that of the bug's source]")
@path_option("--program PATH", "What the command builds.  [default: as the bug's build is named]")
@path_option(
    "--keep PATH", "Use today's file or folder at every commit. May be repeated.", multiple=True
)
@click.option(
    "--tries",
    type=click.IntRange(min=1),
    metavar="N",
    help="Clean runs that make a commit good.  [default: 5, or 100 for a flaky bug]",
)
@click.option(
    "--build-timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=3600,
    metavar="SECONDS",
    help="Skip a commit that takes longer to build.  [default: 3600]",
)
@limit_options
@json_option
def bisect(
    out: Path,
    bug_id: str,
    good: str | None,
    bad: str | None,
    introduced: bool,
    fixed: bool,
    repo: Path | None,
    program: Path | None,
    keep: tuple[Path, ...],
    tries: int | None,
    build_timeout: float,
    as_json: bool,
    args: tuple[str, ...] | None,
    **flags: Any,
) -> int:
    """Find the commit that brought a bug in, or that fixed it if HEAD does not show it.

    It builds commits in a worktree of its own, with COMMAND or with the one that `sidecar build`
    recorded, and stores the answer with the bug. Exits with 4 if skipped commits leave it open.

    \b
    sidecar bisect out 936a
    sidecar bisect out 936a --good v1.2 -- make fuzzer
    """
    if introduced and fixed:
        raise SetupError("Give --introduced or --fixed. For both answers, run it twice.")
    direction: Direction | None = "introduced" if introduced else "fixed" if fixed else None
    with findings_in(out) as found:  # one bug may stand in the campaigns of several harnesses
        bug = found.bug(bug_id)
        home = found.catalog_of(bug).campaign.out
        entries = [(found.catalog_of(each).campaign.out, each.id) for each in found.entries_of(bug)]
    require_git()
    record = read_fuzz_record(Harnesses(home.parent))
    builds = Path(record.builds) if record and record.builds else None
    plan = make_plan(bug, builds, args or (), repo, program)
    require_compilers(plan.recipe.model_copy(update={"kinds": [plan.kind]}))
    good, bad = _commit(plan, "--good", good), _commit(plan, "--bad", bad)
    kept = _kept(plan, keep)

    with opened(home) as (database, campaign), _scratch() as scratch, spinner("Starting") as tell:
        settings = replay_settings(database.fact(LIMITS), bug, flags)
        _progress(f"Bisecting {bug.id} ({bug.title}) in {plan.repository}")
        _progress(f"Building {plan.kind} in {plan.folder} with: {shell_line(plan.recipe.command)}")
        current = ""

        def on_start(commit: str) -> None:
            nonlocal current
            current = commit if commit == WORKING_TREE else commit[:12]
            tell(current)

        def on_end(commit: str, trial: Trial, seconds: float) -> None:
            subject = "" if commit == WORKING_TREE else search.describe(commit)["subject"][:60]
            _progress(f"  {trial.verdict.value:5}{current} {subject} ({duration(seconds)})")
            if trial.reason:
                _progress(f"       It {trial.reason}")

        builder = Builder(
            plan, scratch, build_timeout, lambda text: tell(printable(f"{current}: {text}"))
        )
        trials = Trials(
            *(Catalog(database, campaign), bug, plan, builder, settings, engine_for),
            *(kept, tries, on_start, on_end),
        )
        search = Search(trials)
        try:
            answer = search.run(good, bad, direction)
        except NothingTestable as error:
            remedy = "Give another command after `--`, or the flag that is named."
            if log := trials.first_failure:
                click.echo(f"\n{printable_lines(advice.excerpt(log))}\n", err=True)
                remedy = advice.remedy(log, plan.kind, others_worked=False, has_libcxx=False)
            raise SetupError(f"{error} {remedy}") from error

    if as_json:  # before it is stored, so that a store that cannot be written loses nothing
        print_json({"id": bug.id, **answer})
    else:
        print_bold(f"{bug.id}  {bug.title}")
        print(labelled(answer_lines(answer)), flush=True)
    for folder, own_id in entries:
        with opened(folder, trusted=True) as store, changing(*store) as writer:
            writer.set_bisection(own_id, answer)
    return UNCHECKED * (answer["outcome"] in ("candidates", "oldest"))


def _progress(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _commit(plan: Plan, flag: str, revision: str | None) -> str | None:
    if revision is None:
        return None
    if not (commit := Git(plan.repository).resolve(revision)):
        raise SetupError(
            f"{plan.repository} has no commit {revision}. Check {flag}, or fetch that commit."
        )
    return commit


def _kept(plan: Plan, given: Sequence[Path]) -> list[Path]:
    """Finds each path from here, or else from where the command runs."""
    kept = []
    for path in given:
        places = (Path(os.path.normpath(start / path)) for start in (Path.cwd(), plan.folder))
        real = (each.parent.resolve() / each.name for each in places if os.path.lexists(each))
        if not (found := next((each for each in real if plan.repository in each.parents), None)):
            raise SetupError(f"{path} is not in {plan.repository}. Give --keep one of its files.")
        kept.append(found)
    return kept


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """Yields a temporary folder, which is removed also after a signal, and through a second."""
    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="sidecar-bisect-")).resolve()
    try:
        yield folder
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        remove(folder)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPING)
