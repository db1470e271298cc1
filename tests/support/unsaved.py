"""The other half of tests/targets/unsaved.c, whose bugs only a tap can bring."""

from pathlib import Path

SEEDS = (b"0000", b"1000", b"0100", b"0010", b"1010", b"0110")


def saved_inputs(shell, folders="[qc]*"):
    """The distinct contents in every fuzzer's queue and crash folders."""
    files = shell.out.glob(f"*/{folders}/id:*")
    return {file.read_bytes() for file in files if not file.parts[-3].startswith("sidecar")}


def assert_tap_found(shell, function="new_pattern"):
    """Returns the bug's input."""
    bugs = {bug["function"]: bug for bug in shell.bugs()}
    assert function in bugs, shell.status()
    data = Path(bugs[function]["input"]).read_bytes()
    assert data not in saved_inputs(shell)
    return data


def fuzzers(status):
    return {fuzzer["name"]: fuzzer for fuzzer in status["fuzzers"]}
