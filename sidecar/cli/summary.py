"""What `run` and `attach` print when they end."""

from sidecar.cli.store import opened
from sidecar.cli.terminal import console, plain, shown
from sidecar.cli.views import bug_table, by_urgency, funnel
from sidecar.daemon.status import read_status
from sidecar.model.campaign import Campaign
from sidecar.model.text import counted
from sidecar.report.describe import shell_line
from sidecar.store.catalog import Catalog

_BUGS_SHOWN = 15


def print_summary(campaign: Campaign) -> bool:
    """Returns whether a bug is open."""
    with opened(campaign.out) as (database, _):
        status = read_status(database, campaign)
        bugs = by_urgency(Catalog(database, campaign).bugs())
    screen, out = console(), shown(campaign.out)
    screen.print()
    screen.print(funnel(status))
    for warning in status["warnings"]:
        screen.print(plain(f"! {warning}", "yellow"))
    if bugs:
        screen.print("", bug_table(bugs[:_BUGS_SHOWN]), sep="")
        if len(bugs) > _BUGS_SHOWN:
            print(f"and {len(bugs) - _BUGS_SHOWN} more: {shell_line(['sidecar', 'bugs', out])}")
        print(f"\nFor one in full: {shell_line(['sidecar', 'bugs', out, bugs[0].id])}")
    if status["backlog"]:
        print(f"\nStill owed a check: {counted(status['backlog'], 'input')}.", end=" ")
        builds = (word for build in status["builds"] for word in ("-w", build["path"]))
        finish = shell_line(["sidecar", "attach", out, *builds, "--once"])
        print("The daemon goes on with them." if status["running"] else f"To finish:\n  {finish}")
    return bool(status["bugs_by_state"]["open"])
