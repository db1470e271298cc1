"""Patches AFL++'s sources, or prints the diff."""

import os
import sys
from pathlib import Path

import click

from sidecar.model.text import printable
from sidecar.report.files import write_whole
from sidecar.toolchain.patch import prepare


@click.command()
@click.argument("tree", metavar="AFL_SOURCE", type=click.Path(path_type=Path, readable=False))
@click.option("--diff", is_flag=True, help="Print the change as a unified diff, and make none.")
def patch(tree: Path, diff: bool) -> None:
    """Add the tap's hook to a tree of AFL++'s sources.

    Stock afl-fuzz needs no patch. A patched one gives each run's exact status, and allows MOpt.
    """
    change = prepare(tree)
    if diff:
        sys.stdout.buffer.write(os.fsencode(change.diff()))
    elif change.after == change.before:
        print(printable(f"{change.path} already has the hook."))
    else:
        mode = change.path.stat().st_mode
        write_whole(change.path.resolve(), change.after)
        change.path.chmod(mode)
        print(printable(f"Patched {change.path}. Now build afl-fuzz as usual."))
