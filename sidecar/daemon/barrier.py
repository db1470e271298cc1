"""Waits for the work that was owed at one moment, however much more arrives meanwhile."""

from sidecar.daemon.builds import Builds
from sidecar.intake.intake import Intake
from sidecar.model.work import Lane


class DrainBarrier:
    def __init__(self, intake: Intake, builds: Builds) -> None:
        builds.follow_target()
        self._intake, self._builds, self._taken_in = intake, builds, intake.mark()
        self._goal: dict[Lane, range] | None = None

    def left(self) -> int:
        """Counts the inputs left on the working build that is furthest behind."""
        if self._goal is None and self._taken_in():
            self._goal = self._intake.owed.held()
        goal, states = self._goal or self._intake.owed.held(), self._builds.states.values()
        behind = (s.record.backlog(goal) + len(s.replays) for s in states if s.is_working)
        return max(behind, default=0) + (0 if self._goal else max(self._intake.follower.pending, 1))
