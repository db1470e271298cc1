"""Checks of a harness build: many inputs in one child, against one fork for each input.

The inputs are those that a short campaign owed. Both ways go through the daemon's own runner with
the same options. The slow way takes every eighth input.
"""

import time
from dataclasses import replace

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import Stb
from sidecar.execution.builds import inspect_build
from sidecar.execution.runner import BuildRunner, Recipe
from sidecar.ingest.recording import read_records
from sidecar.model.build import Target
from sidecar.model.settings import Settings


def _owed_inputs(bench: Bench, target: Stb) -> list[bytes]:
    with bench.scratch() as folder:
        ours = ["-w", target.build("asan"), "--record", folder / "all", "--no-spare", "--drain", 0]
        fuzzing.run(["sidecar", "run", *ours, "--", *fuzzing.afl_command(target, folder, 10, 1)])
        return [record["input"] for record in read_records(folder / "all") if record["rank"] == 1]


def _seconds_each(bench: Bench, recipe: Recipe, inputs: list[bytes], *, alone: bool) -> float:
    with bench.scratch() as folder, BuildRunner(recipe, folder) as runner:
        runner.run(inputs[:1], leaks=False, slice_ms=0)
        began, done = time.perf_counter(), 0
        while done < len(inputs):
            batch = inputs[done : done + 1] if alone else inputs[done:]
            done += runner.run(batch, leaks=False, slice_ms=200).done
        return (time.perf_counter() - began) / done


def _clean(bench: Bench, recipe: Recipe, inputs: list[bytes]) -> list[bytes]:
    failed, done = set(), 0
    with bench.scratch() as folder, BuildRunner(recipe, folder) as runner:
        while done < len(inputs):
            ran = runner.run(inputs[done:], leaks=False, slice_ms=200)
            failed |= {done + each.index for each in ran.failures}
            done += ran.done
    return [data for index, data in enumerate(inputs) if index not in failed]


def _compare(bench: Bench, what: str, recipe: Recipe, inputs: list[bytes]) -> None:
    stock = replace(recipe, stock_fork=True)
    many, each = [], []
    for _ in bench.trials:
        many.append(_seconds_each(bench, recipe, inputs, alone=False) * 1e6)
        each.append(_seconds_each(bench, stock, inputs[::8], alone=True) * 1e6)
    bench.report(f"{what}: µs, many in a child", many, ".0f")
    bench.report(f"{what}: µs, one fork each", each, ".0f")
    bench.report(f"{what}: times as fast", [b / a for a, b in zip(many, each, strict=True)], ".1f")


def measure(bench: Bench) -> None:
    target = Stb(bench.work, harness=True)
    inputs = _owed_inputs(bench, target)
    for kind in ("asan", "msan"):
        build = inspect_build(target.build(kind))
        recipe = Recipe(build, Target(), Settings(out=bench.work, builds=(build.path,)))
        clean = _clean(bench, recipe, inputs)
        _compare(bench, f"{kind}, all {len(inputs)} inputs", recipe, inputs)
        _compare(bench, f"{kind}, the {len(clean)} without a report", recipe, clean)
