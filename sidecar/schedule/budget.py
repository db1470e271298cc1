"""How much CPU time work may take."""


class Allowance:
    """A balance of CPU seconds. A job starts while it is positive, and may overdraw it."""

    def __init__(self) -> None:
        self._seconds = 0.0

    def accrue(self, cores: float, seconds: float) -> None:
        self._seconds = min(self._seconds + cores * seconds, cores * max(seconds, 0.5))

    def spend(self, seconds: float) -> None:
        self._seconds -= seconds

    def __bool__(self) -> bool:
        return self._seconds > 0
