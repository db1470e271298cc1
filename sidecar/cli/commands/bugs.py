"""Lists the bugs of a campaign or a fleet, or shows one."""

import re
from pathlib import Path

import click

from sidecar.cli.findings import findings_in
from sidecar.cli.fleet import print_fleet_bugs, require_one, viewing
from sidecar.cli.options import PATH, fleet_view_options, json_option
from sidecar.cli.summary import print_bugs, print_gaps
from sidecar.cli.terminal import print_json, print_line, shown
from sidecar.cli.views import by_urgency, print_bug
from sidecar.model.text import counted
from sidecar.report.describe import bug_json, circumstances


@click.command()
@click.argument("out", type=PATH, required=False)
@click.argument("bug_id", metavar="[ID]", required=False)
@fleet_view_options
@json_option
def bugs(
    out: Path | None, bug_id: str | None, broker: str | None, campaign: str | None, as_json: bool
) -> None:
    """List a campaign's causes and their symptoms, or show one. With --broker, a fleet's."""
    require_one(out, broker, campaign)
    if broker is not None:
        if out and bug_id is None and re.fullmatch("[0-9a-fA-F]+", str(out)) and not out.is_dir():
            bug_id = str(out)
        with viewing(broker, campaign) as view:
            print_fleet_bugs(view, bug_id, as_json)
        return
    assert out
    with findings_in(out) as found:
        listed = by_urgency(found.bugs()) if bug_id is None else [found.bug(bug_id)]
        if as_json:
            print_json([bug_json(bug) for bug in listed])
        elif bug_id is not None:
            bug = listed[0]
            state = ("State", f"{bug.state}, {counted(bug.count, 'crash', 'crashes')}")
            shows = bug.standing
            inputs = ("Input", str(shows.input)), ("Smallest", str(shows.smallest_input))
            print_bug(found.catalog_of(bug), bug, [state, *circumstances(bug, bug.lead), *inputs])
        else:
            print_bugs(listed, out, len(listed), spaced=False)
            if not listed:
                print("No bugs so far.")
            if stalls := [stall for each in found.catalogs.values() for stall in each.stalls()]:
                print("\nNot counted as bugs:")
            for stall in stalls:
                print_line(f"  {stall.kind} on {stall.build}: {shown(stall.input)}")
            print_gaps(found.gaps())
