"""Runs afl-fuzz for a benchmark."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.targets import Stb
from sidecar.model.errors import SetupError

ENVIRONMENT = {
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
    "AFL_NO_UI": "1",
    "AFL_SKIP_CPUFREQ": "1",
    "AFL_TRY_AFFINITY": "1",
}


def afl_command(target: Stb, out: Path, seconds: int, seed: int) -> list[str]:
    options = ["-i", target.seeds(), "-o", out, "-V", seconds, "-s", seed]
    return ["afl-fuzz", *map(str, options), "--", str(target.build("afl")), *target.args]


def run(words: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        list(map(str, words)),
        env={**os.environ, **ENVIRONMENT, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise SetupError(f"{words[0]} failed:\n{done.stdout[-2000:].decode(errors='replace')}")
