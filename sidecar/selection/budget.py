"""How much CPU time checks may take."""

import os
import re
from pathlib import Path

# Left unused on a busy machine. Spare work counts its own time as idle, so without a margin it
# would keep whatever it had once taken from the fuzzers.
_MARGIN_CORES = 0.15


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


def usable_cores() -> float:
    """Those that we may run on, or the container's quota if that is less."""
    cores: float = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, int(quota) / int(period))
    except (OSError, ValueError):
        return cores


def _idle_seconds() -> float:
    mine = os.sched_getaffinity(0)
    lines = re.findall(r"^cpu(\d+) \d+ \d+ \d+ (\d+) (\d+)", Path("/proc/stat").read_text(), re.M)
    ticks = sum(int(idle) + int(waiting) for cpu, idle, waiting in lines if int(cpu) in mine)
    return ticks / os.sysconf("SC_CLK_TCK")


def _container_seconds() -> float:
    usage = re.search(r"usage_usec (\d+)", Path("/sys/fs/cgroup/cpu.stat").read_text())
    return int(usage[1]) / 1e6 if usage else 0


class IdleMeter:
    """Priority alone does not protect the fuzzers, so spare work goes by measured idle time."""

    def __init__(self) -> None:
        self._quota = usable_cores() if usable_cores() < len(os.sched_getaffinity(0)) else None
        self._before = self._read()

    def _read(self) -> tuple[float, float]:
        return _idle_seconds(), _container_seconds() if self._quota else 0

    def spare_cores(self, elapsed: float, spent_on_spare: float) -> float:
        """What spare work could have had since the last call, `elapsed` seconds ago."""
        before, now = self._before, self._read()
        self._before = now
        idle = now[0] - before[0]
        if self._quota:
            idle = min(idle, self._quota * elapsed - (now[1] - before[1]))
        return max((idle + spent_on_spare) / elapsed - _MARGIN_CORES, 0)
