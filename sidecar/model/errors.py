class SetupError(Exception):
    """Something that the user can put right. The message says what happened and what to do."""


class BuildError(SetupError):
    """A build cannot be started or kept running."""


class Cancelled(Exception):
    """Work was given up because the daemon is stopping."""
