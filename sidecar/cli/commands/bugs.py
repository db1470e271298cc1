"""sidecar bugs"""

import re
from pathlib import Path

import click

from sidecar.cli.fleet import print_fleet_bugs, require_one, viewing
from sidecar.cli.options import PATH, fleet_view_options, json_option
from sidecar.cli.store import opened
from sidecar.cli.terminal import console, print_json, shown
from sidecar.cli.views import bug_table, by_urgency, print_bug
from sidecar.model.crash import Bug
from sidecar.model.text import counted, printable
from sidecar.report.describe import bug_json, circumstances, shell_word
from sidecar.store.catalog import Catalog


@click.command()
@click.argument("out", type=PATH, required=False)
@click.argument("bug_id", metavar="[ID]", required=False)
@fleet_view_options
@json_option
def bugs(
    out: Path | None, bug_id: str | None, broker: str | None, campaign: str | None, as_json: bool
) -> None:
    """List a campaign's bugs, or show one in full. With --broker, a fleet's, without OUT."""
    require_one(out, broker, campaign)
    if broker is not None:
        if out and bug_id is None and re.fullmatch("[0-9a-fA-F]+", str(out)) and not out.is_dir():
            bug_id = str(out)
        with viewing(broker, campaign) as view:
            print_fleet_bugs(view, bug_id, as_json)
    elif out:
        _print_own(out, bug_id, as_json)


def _print_own(out: Path, bug_id: str | None, as_json: bool) -> None:
    with opened(out) as (database, campaign):
        catalog = Catalog(database, campaign)
        found = by_urgency(catalog.bugs()) if bug_id is None else [catalog.bug(bug_id)]
        if as_json:
            print_json([bug_json(bug) for bug in found])
        elif bug_id is not None:
            print_bug(catalog, found[0], _circumstances(found[0]))
        else:
            _print_list(catalog, found, out)


def _print_list(catalog: Catalog, found: list[Bug], out: Path) -> None:
    if found:
        console().print(bug_table(found))
        print(f"\nFor one in full: sidecar bugs {shell_word(str(out))} {found[0].id}")
    else:
        print("No bugs so far.")
    if stalls := catalog.stalls():
        print("\nNot counted as bugs:")
    for stall in stalls:
        print(printable(f"  {stall.kind} on {stall.build}: {shown(stall.input)}"))


def _circumstances(bug: Bug) -> list[tuple[str, str]]:
    return [
        ("State", f"{bug.state}, {counted(bug.count, 'crash', 'crashes')}"),
        *circumstances(bug, bug.lead),
        ("Input", str(bug.input)),
        ("Smallest", str(bug.smallest_input)),
    ]
