"""The seam for where owed jobs run: here, elsewhere, or not at all. The fleet plugs in here."""

from collections.abc import Callable, Iterable

from sidecar.model.crash import Fault, Signature
from sidecar.model.job import Job, Result

Take = Callable[[], Job | None]  # takes a build's next owed job from the log


class Router:
    """Runs every job here. A subclass may hold owed jobs, and hand out their parts as `Routed`.

    No method may wait but `name_faults`. A job that a router lets go of is simply owed again.
    """

    wakeup: int | None = None  # an eventfd that it raises when it has results
    trouble: str | None = None  # a warning for `status`

    def held(self) -> list[Job]:
        """Returns the owed jobs that it has taken and not yet settled."""
        return []

    def has_workers(self, build: str) -> bool:
        """Tells whether the jobs that it holds may run on other machines' CPU."""
        return False

    def refill(self, build: str, take: Take) -> None:
        """Takes as many jobs as it wants to hold, whether or not a core is free."""

    def next_job(self, build: str, take: Take) -> Job | None:
        """Returns a job for a free core of this machine."""
        return take()

    def results(self) -> list[Result]:
        """Returns what has run elsewhere."""
        return []

    def finished(self, result: Result) -> None:
        """Takes note that a `Routed` job's result is filed, or has failed."""

    def settled(self) -> list[tuple[Job, int]]:
        """Lets go of the jobs that are done. Returns each with the number of inputs it skipped."""
        return []

    def drop(self, build: str) -> None:
        """Lets go of the jobs of a build that has changed or failed."""

    def name_faults(self, faults: Iterable[Fault]) -> None:
        """Learns the ids that others give these faults. It is called in a job's own thread."""

    def agreed_id(self, signature: Signature) -> str | None:
        return None

    def tend(self) -> None:
        """Does what is due every few seconds."""

    def close(self) -> None:
        pass
