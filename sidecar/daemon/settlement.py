"""A wait for the work that was owed at one moment, however much more arrives meanwhile."""

from sidecar.daemon.intake import Intake
from sidecar.daemon.roster import Roster
from sidecar.model.work import Lane
from sidecar.store.owed import OwedLog


class Settlement:
    def __init__(self, intake: Intake, owed: OwedLog, roster: Roster) -> None:
        self._intake, self._owed, self._roster = intake, owed, roster
        self._taken_in = intake.mark()
        self._goal: dict[Lane, range] | None = None

    def left(self) -> int:
        """Inputs, on the build that is furthest behind. A suspended build is not waited for."""
        if self._goal is None and self._taken_in():
            self._goal = self._owed.held()
        goal = self._goal or self._owed.held()
        behind = (s.backlog(goal) + len(s.replays) for s in self._roster if s.is_working)
        return max(behind, default=0) + (0 if self._goal else max(self._intake.follower.pending, 1))
