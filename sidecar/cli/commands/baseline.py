"""Writes the known bugs to a baseline."""

import sys
from pathlib import Path

import click

from sidecar.cli.findings import findings_in
from sidecar.cli.options import PATH, path_option
from sidecar.cli.terminal import print_line
from sidecar.model.errors import SetupError
from sidecar.model.text import counted
from sidecar.report.baseline import HEAD, lines_for, read_baseline
from sidecar.report.files import write_for_user


@click.command()
@click.argument("out", type=PATH)
@path_option("-o FILE", "[default: standard output]", "file")
@click.option("--add", is_flag=True, help="Keep FILE's lines, and add the bugs that it lacks.")
def baseline(out: Path, file: Path | None, add: bool) -> None:
    """Write the bugs that are not fixed to a file, for `sidecar fuzz --baseline`."""
    file = None if str(file) == "-" else file
    if add and not file:
        raise SetupError("--add needs the baseline to add to. Name it with -o.")
    known, content = set(), HEAD
    if add and file and file.exists():
        known, content = read_baseline(file), file.read_bytes() or HEAD
    with findings_in(out) as found:
        bugs = [b for b in found.bugs() if b.state != "fixed" and known.isdisjoint(found.ids_of(b))]
        # Another campaign may meet only a symptom.
        lines = lines_for((each for bug in bugs for each in bug.members), found.source_root(bugs))
        content = content.removesuffix(b"\n") + b"\n" + lines
    if file:
        write_for_user(file, content)
        print_line(f"{counted(len(bugs), 'bug')} {'added' if add else 'written'} to {file}.")
    else:
        sys.stdout.buffer.write(content)
