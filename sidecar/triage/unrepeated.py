"""Describes a fuzzer's crash that no run of ours repeats, so that it is listed all the same."""

import re

import xxhash

from sidecar.model.crash import Fault, Report, Signature
from sidecar.model.work import FuzzerCrash
from sidecar.oracles.base import NO_SANITIZER

KIND = "unrepeated-crash"
MOST_APART = 100  # further ones are counted under one entry


def unrepeated(crash: FuzzerCrash, earlier: int, *, plain_was_run: bool) -> Fault:
    """Nothing tells which of them share a cause, so each is known by its input."""
    key = xxhash.xxh3_64_hexdigest(crash.input.data) if earlier < MOST_APART else "further"
    number = re.search(r",sig:0*(\d+)", crash.file)
    summary = f"the fuzzer saved it as a crash{f' with signal {number[1]}' if number else ''}"
    note = (
        "Neither a sanitizer build nor the fuzzed binary repeats it. It may depend on earlier "
        "inputs, on the fuzzer's memory limit or on timing, or have been fixed since."
        if plain_was_run
        else "No sanitizer build repeats it, and the fuzzed binary could not be run."
    )
    return Fault(
        Signature(KIND, key, None, None, None, None),
        Report(NO_SANITIZER.name, KIND, summary, (), f"The fuzzer's file is {crash.file}\n"),
        crash.input,
        replays=1,
        repeats=0,
        severity="medium",
        severity_reason="the fuzzer saw a crash, and nothing more is known",
        plain_crashes=False if plain_was_run else None,
        notes=(note,),
    )
