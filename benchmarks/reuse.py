"""Checks of a harness build, against one fork for each input and against a bare C loop.

The inputs are those that a short campaign owed. Our checks go through the daemon's executor and
triage, with every bug known already. The way with a fork each takes every sixteenth input. The bare
loop cannot go on after a report, so it gets the inputs without one on any build: what MSan makes of
a read out of bounds depends on the runs before it.
"""

import os
import struct
import subprocess
import time
from collections.abc import Sequence

from benchmarks.bench import Bench
from benchmarks.replaying import Replayer, first_of_each, record, replayer
from benchmarks.targets import Program, programs
from sidecar.execute import options


def _microseconds(way: Replayer, batches: Sequence[Sequence[bytes]]) -> float:
    began = time.perf_counter()
    done = sum(way.check(batch).done for batch in batches)
    return (time.perf_counter() - began) / done * 1e6


def _bare_microseconds(target: Program, kind: str, inputs: Sequence[bytes]) -> float:
    said = subprocess.run(
        [target.build(f"{kind}-bare")],
        input=b"".join(struct.pack("=I", len(data)) + data for data in inputs),
        env=os.environ | options.for_checks({}, leaks=False, detailed=False),
        capture_output=True,
        check=True,
    )
    return float(said.stdout) / len(inputs) * 1e6


def _compare(
    bench: Bench, target: Program, kind: str, inputs: Sequence[bytes], faulty: set[bytes]
) -> None:
    """Adds to `faulty` the inputs that fail on this build."""
    with (
        replayer(bench, target, kind) as ours,
        replayer(bench, target, kind, snapshots=False) as forks,
    ):
        checked = ours.check(inputs)
        failed = {each.input.data for each in (*checked.crashes, *checked.stalls)}
        faulty |= failed
        clean, alone = [data for data in inputs if data not in faulty], [[d] for d in inputs[::16]]
        _microseconds(forks, [inputs])
        rows = [
            (
                _microseconds(ours, [inputs]),
                _microseconds(forks, alone),
                _microseconds(ours, [clean * 3]),
                _bare_microseconds(target, kind, clean * 3),
                _microseconds(forks, [inputs]),
            )
            for _ in bench.trials
        ]
    what = f"{target.name}, {kind}"
    bench.report(
        f"{what}: share of {len(inputs)} inputs with a report", [len(failed) / len(inputs)], ".0%"
    )
    ways = ("all", "all, a fork each", "clean", "clean, bare loop", "all, without snapshots")
    for column, name in enumerate(ways):
        bench.report(f"{what}: µs for each, {name}", [row[column] for row in rows], ",.0f")
    bench.report(f"{what}: times as fast as a fork each", [row[1] / row[0] for row in rows], ".1f")
    bench.report(f"{what}: of the bare loop's rate", [row[3] / row[2] for row in rows], ".0%")


def measure(bench: Bench) -> None:
    target = programs(bench.work)["stb_image"]
    records = record(bench, target, 1, bench.executions(target.executions))
    inputs = [each["input"] for each in first_of_each(records, "bitmap")]
    faulty: set[bytes] = set()
    for kind in ("asan", "msan"):
        _compare(bench, target, kind, inputs, faulty)
