"""Light builds against the plain build and stock ASan, with one fork for each input.

The inputs are the new patterns of a recorded campaign. The ways take turns at 64 inputs each, so
that the machine's drift hits them alike. Time is the CPU time of the forkserver and its children.
Each input also runs by itself in each mode, and its output is compared with the plain build's.
"""

import contextlib
import os
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import usage
from benchmarks.bench import Bench
from benchmarks.replaying import first_of_each, record
from benchmarks.targets import Program, programs
from sidecar.execute.builds import inspect_binary
from sidecar.execute.executor import Workspace
from sidecar.execute.forkserver import ForkEngine
from sidecar.execute.recipe import Recipe
from sidecar.light.engine import LightEngine
from sidecar.light.modes import MODES
from sidecar.model.settings import Settings
from sidecar.model.target import Target

_TURN = 64


def _engines(target: Program, *, stock: bool) -> Iterator[tuple[str, ForkEngine]]:
    def recipe(kind: str) -> Recipe:
        build = inspect_binary(target.build(kind), reuse=False)
        settings = Settings(out=Path("/"), builds=(build.path,), leaks="off", reuse=False)
        return Recipe(build, Target(target.args), settings)

    yield "plain", ForkEngine(recipe("plain"))
    if stock:
        yield "ASan+UBSan", ForkEngine(recipe("asan"))
    for mode in MODES:
        yield mode, LightEngine(recipe("light"), mode)
    yield "switching", LightEngine(recipe("light"))


def _faults() -> int:
    return sum(map(usage.child_faults, usage.descendants(os.getpid())))


def _time(bench: Bench, target: Program, inputs: Sequence[bytes], *, stock: bool) -> None:
    trials, faults = [], Counter[str]()
    with bench.scratch() as folder, contextlib.ExitStack() as stack:
        engines = dict(_engines(target, stock=stock))
        executors = {
            name: stack.enter_context(contextlib.closing(engine.open(Workspace(folder))))
            for name, engine in engines.items()
        }
        for _ in bench.trials:
            trials.append(seconds := Counter[str]())
            for start in range(0, len(inputs), _TURN):
                for name, executor in executors.items():
                    rest, before = inputs[start : start + _TURN], _faults()
                    while rest:
                        ran = executor.run(rest, leaks=False, slice_ms=200)
                        seconds[name] += ran.cpu_seconds
                        rest = rest[ran.done :]
                    faults[name] += _faults() - before
    what = f"{target.name}, {len(inputs)} inputs"
    bench.report(
        f"{what}: µs, plain", [each["plain"] / len(inputs) * 1e6 for each in trials], ".0f"
    )
    for name in list(executors)[1:]:
        bench.report(f"{what}: times plain, {name}", [t[name] / t["plain"] for t in trials])
    best = min(MODES[:3], key=lambda mode: sum(each[mode] for each in trials))
    chosen = engines["switching"].state()["mode"]
    ratios = [each["switching"] / each[best] for each in trials]
    bench.report(f"{what}: switching (to {chosen}) over {best}", ratios)
    for name, count in faults.items():
        bench.report(f"{what}: page faults, {name}", [count / len(trials) / len(inputs)], ".0f")


def _run(command: Sequence[object], folder: Path, mode: str = "") -> tuple[object, bool]:
    """All that it printed and its status, and whether that is a report."""
    done = subprocess.run(
        ["program", *command[1:]],
        executable=command[0],
        cwd=folder,
        env={"SIDECAR_LIGHT_MODE": mode, "ASAN_OPTIONS": "symbolize=0"},
        capture_output=True,
    )
    return (done.stdout, done.stderr, done.returncode), b"LightSanitizer" in done.stderr


def _peak_mb(command: Sequence[object], folder: Path, mode: str) -> float:
    variables = {"SIDECAR_LIGHT_MODE": mode, "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    words = ["time", "-f", "%M", "-o", folder / "peak", *command]
    subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True)
    return int((folder / "peak").read_text().split()[-1]) / 1024


def _compare(bench: Bench, target: Program, inputs: Sequence[bytes], *, stock: bool) -> None:
    args = [word.replace("@@", "input") for word in target.args]
    plain, light = ([target.build(kind), *args] for kind in ("plain", "light"))
    ways = {"plain": plain, **dict.fromkeys(MODES, light)}
    ways |= {"ASan+UBSan": [target.build("asan"), *args]} if stock else {}
    outcomes, peaks = Counter[str](), {name: [] for name in ways}
    with bench.scratch() as folder:
        for number, data in enumerate(inputs):
            (folder / "input").write_bytes(data)
            expected, _ = _run(plain, folder)
            for mode in MODES:
                output, reported = _run(light, folder, mode)
                outcomes["a report" if reported else "other output"] += output != expected
            for name, command in ways.items() if number % 50 == 0 else ():
                peaks[name].append(_peak_mb(command, folder, name * (name in MODES)))
    for name in ("a report", "other output"):
        runs = len(inputs) * len(MODES)
        bench.report(
            f"{target.name}: of {runs} light runs, those with {name}", [outcomes[name]], ".0f"
        )
    for name, values in peaks.items():
        bench.report(
            f"{target.name}: MB of a whole run, {name}", [statistics.median(values)], ".1f"
        )


def measure(bench: Bench) -> None:
    every = programs(bench.work)
    for name, fuzzed, executions in (("nm", "nm", 10_000), ("duktape-main", "duktape", 2000)):
        if name not in (bench.targets or [name]):
            continue
        records = record(bench, every[fuzzed], 1, bench.executions(executions))
        inputs = [each["input"] for each in first_of_each(records, "bitmap")][:512]
        _time(bench, every[name], inputs, stock=name == fuzzed)
        _compare(bench, every[name], inputs, stock=name == fuzzed)
