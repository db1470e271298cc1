"""Mutes and unmutes bugs."""

from pathlib import Path

import click

from sidecar.cli.findings import findings_in
from sidecar.cli.options import PATH
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import print_line, say


@click.command()
@click.argument("out", type=PATH)
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def mute(out: Path, ids: tuple[str, ...]) -> None:
    """Silence known bugs, with their symptoms. They fail no run and get no new crash files."""
    _set_muted(out, ids, True)


@click.command()
@click.argument("out", type=PATH)
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def unmute(out: Path, ids: tuple[str, ...]) -> None:
    """Undo `sidecar mute`."""
    _set_muted(out, ids, False)


def _set_muted(out: Path, ids: tuple[str, ...], muted: bool) -> None:
    with findings_in(out) as found:
        # A campaign mutes a cause's symptoms by itself, for as long as they are that.
        entries = (
            bug
            for cause in map(found.bug, ids)
            for member in cause.members
            for bug in found.entries_of(member)
            if member is cause or not muted or not bug.cause
        )
        chosen = [(found.catalog_of(bug).campaign.out, bug.id) for bug in entries]
    for folder, bug_id in chosen:
        with opened(folder, trusted=True) as store, changing(*store) as writer:
            writer.set_muted(bug_id, muted)
    with findings_in(out, trusted=True) as found:
        for bug in map(found.bug, ids):
            print_line(f"{bug.id} ({bug.title}) is {bug.state}.")
            if bug.muted and not muted and bug.cause and found.bug(bug.cause).muted:
                say(f"Its cause {bug.cause} is muted. Unmute that, or use `sidecar split`.")
            elif bug.muted and not muted:
                say(f"A --suppress pattern matches {bug.id}. Run the daemon without that pattern.")
