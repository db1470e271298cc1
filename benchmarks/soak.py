"""Memory and descriptors over a real campaign of 30 minutes (quick: one minute).

afl-fuzz runs the stb_image harness on one core, which the daemon and both builds share. Each
figure is the median of the samples in one sixth of the campaign.
"""

import contextlib
import statistics
import time

from benchmarks import fuzzing, usage
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.targets import programs

_PARTS = 6


def _sample(daemon: Daemon) -> dict[str, float]:
    below = list(usage.descendants(daemon.pid))
    helpers_mb = 0.0
    for pid in below:
        with contextlib.suppress(OSError):
            helpers_mb += usage.memory_mb(pid, "RssAnon")
    return {
        "daemon's memory, MB": usage.memory_mb(daemon.pid),
        "daemon's descriptors": usage.descriptors(daemon.pid),
        "processes below it": len(below),
        "their anonymous memory, MB": helpers_mb,
        "store, MB": sum(f.stat().st_size for f in daemon.campaign.home.glob("store.*")) / 1e6,
    }


def measure(bench: Bench) -> None:
    target, seconds = programs(bench.work)["stb_image"], 1800 if bench.full else 60
    samples, builds, core = [], fuzzing.builds_of(target), fuzzing.on_core(0)
    with bench.scratch() as folder, Daemon(folder / "out", builds, core) as daemon:
        words = core + fuzzing.afl_command(bench, target, folder / "out", 1, "-V", seconds)
        with fuzzing.started(words, daemon.tap_variables()) as fuzzer:
            while fuzzer.poll() is None:
                samples.append(_sample(daemon))
                time.sleep(1)
        status = daemon.status()
    for field in ("executions", "patterns", "checked", "backlog", "lost", "bugs"):
        bench.report(field, [status[field]], ",.0f")
    size = len(samples) // _PARTS
    parts = [samples[index * size : (index + 1) * size] for index in range(_PARTS)]
    for what in samples[0]:
        bench.series(what, [statistics.median(s[what] for s in part) for part in parts], ".0f")
