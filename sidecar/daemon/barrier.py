"""Waits for the work that was owed at one moment, however much more arrives meanwhile."""

from sidecar.daemon.builds import Builds
from sidecar.daemon.work import Work
from sidecar.intake.intake import Intake
from sidecar.model.work import Lane
from sidecar.schedule.builds import BuildState


class DrainBarrier:
    def __init__(self, intake: Intake, builds: Builds, work: Work) -> None:
        builds.follow_target()
        self._intake, self._builds, self._taken_in = intake, builds, intake.mark()
        self._crashes = work.crashes
        self._crashes.tend(work.scheduler.settings)
        self._goal: dict[Lane, range] | None = None

    def left(self) -> int:
        """Counts the inputs left on the working build that is furthest behind."""
        if self._goal is None and self._taken_in():
            self._goal = self._intake.owed.held()
        goal, states = self._goal or self._intake.owed.held(), self._builds.states.values()
        behind = (_left(state, goal) for state in states if state.runs)
        coming = 0 if self._goal else max(self._intake.follower.pending, 1)
        return max(behind, default=0) + coming + self._crashes.left(goal[Lane.SAVED].stop)


def _left(state: BuildState, goal: dict[Lane, range]) -> int:
    record = state.record
    if not state.is_working:  # it gets only the saved inputs, which the fuzzers' crashes wait for
        return record.done.missing(goal[Lane.SAVED])
    has_proof_due = state.needs_proof and any(goal.values())
    return record.backlog(goal) + len(state.due_replays) + has_proof_due
