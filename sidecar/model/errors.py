class SetupError(Exception):
    """Something that the user can put right. The message says what happened and what to do."""


class BuildError(SetupError):
    """A build cannot be started or kept running."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause, self.remedy = cause, remedy


class Cancelled(Exception):
    """Work was given up because the daemon is stopping."""
