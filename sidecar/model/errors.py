"""The errors that the parts raise for each other and for the user."""


class SetupError(Exception):
    """An error that the user can put right. The message says what happened and what to do."""


class BuildError(SetupError):
    """A failure to start a build or to keep it running."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause, self.remedy = cause, remedy


class BuildChanged(SetupError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was in use. Run this again.")


class Cancelled(Exception):
    """The end of work that was given up because the daemon is stopping."""
