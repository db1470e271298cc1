"""What `run` and `attach` print when they end."""

from sidecar.cli.store import status_and_bugs
from sidecar.cli.terminal import console, shown
from sidecar.cli.views import bug_table, by_urgency, funnel, warnings
from sidecar.model.campaign import Campaign
from sidecar.model.text import counted
from sidecar.report.describe import shell_line

_BUGS_SHOWN = 15


def print_summary(campaign: Campaign) -> bool:
    """Prints the campaign's totals, bugs and backlog. Returns whether a bug is open."""
    status, bugs = status_and_bugs(campaign.out)
    bugs, screen, out = by_urgency(bugs), console(), shown(campaign.out)
    for line in ("", funnel(status), *warnings(status)):
        screen.print(line)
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
