"""Mutes and unmutes bugs."""

from pathlib import Path

import click

from sidecar.cli.options import PATH
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import print_line, say
from sidecar.store.catalog import Catalog


@click.command()
@click.argument("out", type=PATH)
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def mute(out: Path, ids: tuple[str, ...]) -> None:
    """Silence known bugs. They are still counted, but fail no run and get no new crash files."""
    _set_muted(out, ids, True)


@click.command()
@click.argument("out", type=PATH)
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def unmute(out: Path, ids: tuple[str, ...]) -> None:
    """Undo `sidecar mute`."""
    _set_muted(out, ids, False)


def _set_muted(out: Path, ids: tuple[str, ...], muted: bool) -> None:
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        chosen = [catalog.bug(given).id for given in ids]
        with changing(database, campaign) as writer:
            for bug_id in chosen:
                writer.set_muted(bug_id, muted)
        for bug in map(catalog.bug, chosen):
            print_line(f"{bug.id} ({bug.title}) is {bug.state}.")
            if bug.muted and not muted:
                say(f"A --suppress pattern matches {bug.id}. Run the daemon without that pattern.")
