"""Measures the CPU that this machine or container has, and how much of it is idle."""

import os
import re
import time
from pathlib import Path


def usable_cores() -> float:
    """Counts the cores that we may run on, or the container's quota if that is less."""
    cores: float = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, int(quota) / int(period))
    except (OSError, ValueError):
        return cores


class IdleMeter:
    def __init__(self) -> None:
        self._quota = usable_cores() if usable_cores() < len(os.sched_getaffinity(0)) else None
        self._before = self._read()

    def _read(self) -> tuple[float, float, float]:
        """Returns the time, our cores' idle seconds, and the seconds that the container used."""
        mine, stat = os.sched_getaffinity(0), Path("/proc/stat").read_text()
        lines = re.findall(r"^cpu(\d+) \d+ \d+ \d+ (\d+) (\d+)", stat, re.MULTILINE)
        ticks = sum(int(idle) + int(waiting) for cpu, idle, waiting in lines if int(cpu) in mine)
        usage = Path("/sys/fs/cgroup/cpu.stat").read_text() if self._quota else ""
        used = sum(map(int, re.findall(r"usage_usec (\d+)", usage)[:1]))
        return time.monotonic(), ticks / os.sysconf("SC_CLK_TCK"), used / 1e6

    def lap(self) -> tuple[float, float]:
        """Returns the seconds since the last call, and the CPU seconds that went unused in them."""
        before, self._before = self._before, self._read()
        elapsed, idle, used = (now - then for now, then in zip(self._before, before, strict=True))
        return elapsed, min(idle, self._quota * elapsed - used) if self._quota else idle
