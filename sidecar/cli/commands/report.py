"""Writes bugs as HTML, Markdown or SARIF."""

import importlib
import sys
from pathlib import Path

import click

from sidecar.cli.findings import findings_in
from sidecar.cli.options import PATH, path_option
from sidecar.cli.views import by_urgency
from sidecar.model.errors import SetupError
from sidecar.report.data import collect
from sidecar.report.files import write_for_user

_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".sarif": "sarif",
    ".json": "sarif",
}


@click.command()
@click.argument("out", type=PATH)
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "markdown", "sarif"]),
    help="[default: by FILE's suffix, else markdown]",
)
@path_option("-o FILE", "[default: standard output]", "file")
def report(out: Path, ids: tuple[str, ...], form: str | None, file: Path | None) -> None:
    """Write all bugs, or those given, as one HTML page, as Markdown or as SARIF 2.1.0."""
    if file and file.is_dir():
        raise SetupError(f"{file} is a folder. Give -o the name of a file.")
    if named := next((given for given in ids if Path(given).suffix.lower() in _BY_SUFFIX), None):
        raise SetupError(f"{named} is no id. To write that file, give: -o {named}")
    form = form or _BY_SUFFIX.get(file.suffix.lower() if file else "", "markdown")
    with findings_in(out) as found:
        bugs = [found.bug(given) for given in ids] or by_urgency(found.bugs())
        root = found.source_root(bugs)
        data = collect(found.catalogs, bugs, found.status(), root, whole=not ids)
    content = importlib.import_module(f"sidecar.report.{form}").render(data).encode()
    if file and str(file) != "-":
        write_for_user(file, content)
    else:
        sys.stdout.buffer.write(content)
