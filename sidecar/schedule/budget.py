"""How much CPU time work may take."""


class Allowance:
    """CPU seconds that accrue at some rate. A job starts while there are any, and may overdraw."""

    def __init__(self) -> None:
        self._seconds = 0.0

    def accrue(self, cores: float, seconds: float) -> None:
        self._seconds = min(self._seconds + cores * seconds, cores * max(seconds, 0.5))

    def spend(self, seconds: float) -> None:
        self._seconds -= seconds

    def __bool__(self) -> bool:
        return self._seconds > 0
