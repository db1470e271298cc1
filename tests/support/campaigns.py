"""Command lines for campaigns on the programs in tests/targets."""

import re
import subprocess

from support.programs import tool


def afl_fuzz(target, *options, args=("@@",), seeds="seeds"):
    """A fixed timeout, so that a busy machine does not make afl-fuzz refuse its seeds."""
    return [tool("afl-fuzz"), "-i", seeds, "-o", "out", "-t", "1000", *options, "--", target, *args]


def with_builds(*builds):
    return [word for build in builds for word in ("-w", build)]


def afl_release():
    """Such as (4, 21)."""
    usage = subprocess.run([tool("afl-fuzz"), "-h"], capture_output=True, text=True).stdout
    return tuple(map(int, re.search(r"afl-fuzz\+\+(\d+)\.(\d+)", usage).groups()))


def fuzzer_stats(instance):
    return dict(re.findall(r"^(\w+) *: (.*)$", (instance / "fuzzer_stats").read_text(), re.M))
