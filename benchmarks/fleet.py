"""Checks that a fleet saves, and what each box asks of the broker.

Boxes are campaigns on stb_image with the same seeds and other random numbers, on a server of their
own on loopback. First two only share patterns. Then one lends all that it can to a worker.
"""

import contextlib
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.targets import Program, programs
from tests.support.brokers import Server


def _load(server: Server) -> dict[str, float]:
    info = server.client.info()
    return {
        "commands": info["total_commands_processed"],
        "round trips": info["total_reads_processed"],
        "kB": (info["total_net_input_bytes"] + info["total_net_output_bytes"]) / 1000,
        "ms of CPU": (info["used_cpu_sys"] + info["used_cpu_user"]) * 1000,
    }


def _rates(server: Server, before: dict[str, float], box_seconds: float) -> dict[str, float]:
    return {
        f"{what} a second for each box": (value - before[what]) / box_seconds
        for what, value in _load(server).items()
    }


def _fuzz(
    bench: Bench, target: Program, server: Server, folder: Path, seeds: list[int]
) -> dict[str, float]:
    words = [*fuzzing.builds_of(target), "--no-spare", "--broker", server.url]
    length = ("-E", bench.executions(target.executions))
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(folder / f"out{seed}", words)) for seed in seeds]
        before, began = _load(server), time.monotonic()
        with contextlib.ExitStack() as fuzzers:
            for seed, daemon in zip(seeds, daemons, strict=True):
                command = fuzzing.afl_command(bench, target, daemon.campaign.out, seed, *length)
                fuzzers.enter_context(fuzzing.started(command, daemon.tap_variables()))
        for daemon in daemons:
            daemon.settle()
        box_seconds = (time.monotonic() - began) * len(seeds)
        rates, statuses = _rates(server, before, box_seconds), [d.status() for d in daemons]
    checks = sum(build["checks"] for status in statuses for build in status["builds"])
    skipped, lent = (sum(s["fleet"][key] for s in statuses) for key in ("skipped", "lent"))
    sets = server.client.keys("sidecar:checked:*")
    kept = sum(map(server.client.scard, sets))
    return {
        "owed checks a second for each box": (checks + skipped) / box_seconds,
        "% of them saved": 100 * skipped / (checks + skipped),
        "% of them done by the worker": 100 * lent / (checks + skipped),
        **rates,
        "bytes kept for each check": sum(server.client.memory_usage(s, 0) for s in sets) / kept,
    }


def measure(bench: Bench) -> None:
    target, values = programs(bench.work)["stb_image"], defaultdict(list)
    for trial in bench.trials:
        with bench.scratch() as folder, Server(folder) as server:
            before = _load(server)
            time.sleep(1)
            values["nobody: ms of CPU a second"].append(
                _load(server)["ms of CPU"] - before["ms of CPU"]
            )
            for what, value in _fuzz(bench, target, server, folder, [trial, trial + 100]).items():
                values[f"two boxes: {what}"].append(value)
            server.client.flushall()
            words = ["worker", "--broker", server.url, "--jobs", 1, *fuzzing.builds_of(target)]
            with fuzzing.started([sys.executable, "-m", "sidecar", *words]) as worker:
                while not server.client.exists("sidecar:workers") and worker.poll() is None:
                    time.sleep(0.05)
                for what, value in _fuzz(bench, target, server, folder, [trial + 200]).items():
                    values[f"a box and a worker: {what}"].append(value)
                worker.terminate()
    for what, each in values.items():
        bench.report(what, each, ",.1f")
