"""What `run` and `attach` print when they end."""

from collections.abc import Sequence
from dataclasses import dataclass

from sidecar.cli.store import status_and_bugs
from sidecar.cli.terminal import console, print_line, shown
from sidecar.cli.views import bug_table, by_urgency, funnel, warnings
from sidecar.daemon.status import gaps
from sidecar.model.campaign import Campaign
from sidecar.model.text import counted
from sidecar.report.describe import shell_line

UNCHECKED = 4  # an exit status, in place of 0
_BUGS_SHOWN = 15


@dataclass(frozen=True)
class Verdict:
    has_open_bug: bool = False
    has_gaps: bool = True


def print_gaps(found: Sequence[str]) -> None:
    if found:
        print_line(f"Not everything was checked: {'; '.join(found)}.")


def print_summary(campaign: Campaign, *, drained: bool) -> Verdict:
    """Prints the campaign's totals and bugs, what has gone unchecked, and its backlog."""
    status, bugs = status_and_bugs(campaign.out)
    bugs, screen, out = by_urgency(bugs), console(), shown(campaign.out)
    for line in ("", funnel(status), *warnings(status)):
        screen.print(line)
    if bugs:
        screen.print("", bug_table(bugs[:_BUGS_SHOWN]), sep="")
        if len(bugs) > _BUGS_SHOWN:
            print(f"and {len(bugs) - _BUGS_SHOWN} more: {shell_line(['sidecar', 'bugs', out])}")
        print(f"\nFor one in full: {shell_line(['sidecar', 'bugs', out, bugs[0].id])}")
    if found := gaps(status, drained=drained):
        print()
        print_gaps(found)
    if status["backlog"]:
        print(f"\nStill owed a check: {counted(status['backlog'], 'input')}.", end=" ")
        builds = (word for build in status["builds"] for word in ("-w", build["path"]))
        finish = shell_line(["sidecar", "attach", out, *builds, "--once"])
        print("The daemon goes on with them." if status["running"] else f"To finish:\n  {finish}")
    return Verdict(bool(status["bugs_by_state"]["open"]), bool(found))
