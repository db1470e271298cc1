"""What `run` and `attach` print when they end."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.cli.findings import status_and_bugs
from sidecar.cli.terminal import console, print_line, shown
from sidecar.cli.views import bug_table, by_urgency, funnel, warnings
from sidecar.daemon.status import gaps
from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug
from sidecar.model.text import counted
from sidecar.report.describe import DOUBTFUL_TITLE, shell_line

UNCHECKED = 4  # an exit status, in place of 0
_BUGS_SHOWN = 15


@dataclass(frozen=True)
class Verdict:
    has_open_bug: bool = False
    has_gaps: bool = True


def print_gaps(found: Sequence[str]) -> None:
    if found:
        print_line(f"Not everything was checked: {'; '.join(found)}.")


def print_bugs(
    bugs: Sequence[Bug], out: Path, most: int = _BUGS_SHOWN, *, spaced: bool = True
) -> None:
    """Prints the most urgent bugs, the doubtful ones apart, and how to see more."""
    if not (bugs := by_urgency(bugs)):
        return
    command = ["sidecar", "bugs", shown(out)]
    for is_doubtful, title in ((False, ""), (True, f"\n{DOUBTFUL_TITLE}:")):
        if part := [bug for bug in bugs if bug.is_doubtful == is_doubtful]:
            if title or spaced:
                print(title)
            console().print(bug_table(part[:most], None if len(bugs) <= most else 2))
            if len(part) > most:
                print(f"and {len(part) - most} more: {shell_line(command)}")
    print(f"\nFor one in full: {shell_line([*command, bugs[0].id])}")


def print_summary(campaign: Campaign, *, drained: bool) -> Verdict:
    """Prints the campaign's totals and bugs, what has gone unchecked, and its backlog."""
    (status, bugs), out = status_and_bugs(campaign.out), shown(campaign.out)
    for line in ("", funnel(status), *warnings(status)):
        console().print(line)
    print_bugs(bugs, campaign.out)
    if found := gaps(status, drained=drained):
        print()
        print_gaps(found)
    if status["backlog"]:
        print(f"\nStill owed a check: {counted(status['backlog'], 'input')}.", end=" ")
        builds = (word for build in status["builds"] for word in ("-w", build["path"]))
        finish = shell_line(["sidecar", "attach", out, *builds, "--once"])
        print("The daemon goes on with them." if status["running"] else f"To finish:\n  {finish}")
    return Verdict(bool(status["bugs_by_state"]["open"]), bool(found))
