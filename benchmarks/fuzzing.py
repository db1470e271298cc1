"""Runs fuzzers for a benchmark."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.targets import Program
from sidecar.model.errors import SetupError

_ENVIRONMENT = {
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
    "AFL_NO_AFFINITY": "1",
    "AFL_NO_SYNC": "1",
    "AFL_NO_UI": "1",
    "AFL_SKIP_CPUFREQ": "1",
}

# afl-fuzz's own options, but for the one that would make every run a crash.
_AS_AFL = (
    "abort_on_error=1:symbolize=0:allocator_may_return_null=1:detect_leaks=0:malloc_context_size=0:"
    "detect_stack_use_after_return=0:handle_segv=0:handle_sigbus=0:handle_abort=0:handle_sigfpe=0"
)
GO_ON_AFTER_UBSAN = {
    "ASAN_OPTIONS": _AS_AFL,
    "MSAN_OPTIONS": f"{_AS_AFL}:exit_code=86",
    "UBSAN_OPTIONS": "halt_on_error=0:symbolize=0",
}


def builds_of(target: Program, use: str = "", msan: str = "msan") -> list[object]:
    return [word for kind in ("asan", msan) for word in ("-w", target.build(kind + use))]


def on_core(index: int) -> list[str]:
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[index])]


def afl_command(
    bench: Bench, target: Program, out: Path, seed: int, *options: object, kind: str = "afl"
) -> list[object]:
    """With -s, afl-fuzz ignores its timings, so a seed gives much the same executions again."""
    common = ("-i", target.seeds(), "-o", out, "-s", seed, "-t", 1000)
    return [bench.afl_fuzz, *common, *options, "--", target.build(kind), *target.args]


def fuzzer_stats(instance: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *: (.*)$", (instance / "fuzzer_stats").read_text(), re.M))


@contextlib.contextmanager
def started(
    words: Sequence[object],
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Leaving waits for it, and raises SetupError if it failed. An empty variable is unset."""
    variables = {**os.environ, **_ENVIRONMENT, **(environment or {})}
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            list(map(str, words)),
            env={name: value for name, value in variables.items() if value},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as process:
            try:
                yield process
            except BaseException:
                process.terminate()
                raise
        if process.returncode:
            log.seek(max(log.tell() - 2000, 0))
            said = log.read().decode(errors="replace")
            raise SetupError(f"{' '.join(map(str, words))} failed:\n{said}")


def run(words: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
    with started(words, environment):
        pass


def require_peer(bench: Bench) -> None:
    usage = subprocess.run([bench.afl_fuzz, "-h"], capture_output=True).stdout
    if not re.search(rb"^\s*-w ", usage, re.M):
        raise SetupError(f"{bench.afl_fuzz} has no -w. Give --afl-fuzz the path of 4.31c or later.")


def run_libfuzzer(
    binary: Path, words: Sequence[object], environment: Mapping[str, str] | None, core: int = 0
) -> int:
    """Returns how many inputs it executed, until it ended or crashed."""
    flags = ("-print_final_stats=1", "-exact_artifact_path=/dev/null", "-verbosity=0")
    done = subprocess.run(
        [*on_core(core), binary, *flags, *map(str, words)],
        env={**os.environ, "UBSAN_OPTIONS": "symbolize=0", **(environment or {})},
        capture_output=True,
    )
    if not (executed := re.search(rb"number_of_executed_units: (\d+)", done.stderr)):
        raise SetupError(f"{binary} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
    return int(executed[1])
