"""What arrives from a broker is checked and bounded."""

import subprocess
import sys
from dataclasses import replace

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checking import Bench

from sidecar.fleet import messages
from sidecar.fleet.messages import Batch, Outcome, Refused

BATCH = {"box": "ab", "ticket": "cd", "leaks": False, "suffix": ".png", "inputs": [(b"x", "main")]}


def packed(fields, version=messages.VERSION):
    return msgpack.packb([version, fields])


@pytest.fixture(scope="module")
def fault(programs, tmp_path_factory):
    with Bench(programs.build("faults.c", "asan"), tmp_path_factory.mktemp("fault")) as bench:
        return bench.check(b"H").crashes[0].fault


def with_fault(fault):
    return Outcome.model_construct(ticket="cd", done=1, faults=[fault]).packed()


def test_a_fault_arrives_whole(fault):
    assert messages.unpack(Outcome, with_fault(fault)).faults == [fault]


def test_a_fault_s_words_stay_text_and_its_kind_cannot_name_a_path(fault):
    noisy = replace(fault, report=replace(fault.report, text="a\x1b[2J\udcff\n"))
    assert messages.unpack(Outcome, with_fault(noisy)).faults[0].report.text.strip().isprintable()
    for change in ({"kind": "../x"}, {"sanitizer": "other"}):
        with pytest.raises(Refused, match="faults"):
            messages.unpack(
                Outcome, with_fault(replace(fault, report=replace(fault.report, **change)))
            )


@pytest.mark.parametrize(
    "change",
    [
        {"suffix": "/../x"},
        {"suffix": ".a\n"},
        {"box": "a:b"},
        {"inputs": []},
        {"inputs": [(b"", "")] * 5000},
        {"inputs": [(bytes(17 << 20), "")]},
        {"command": ["sh"]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_batch_out_of_bounds_is_refused(change):
    assert messages.unpack(Batch, packed(BATCH)).inputs == BATCH["inputs"]
    with pytest.raises(Refused):
        messages.unpack(Batch, packed(BATCH | change))


def test_another_version_is_named():
    with pytest.raises(Refused, match=rf"version 7 .* speaks {messages.VERSION}"):
        messages.unpack(Batch, packed(BATCH, 7))


@given(st.binary(max_size=60), st.integers(0, 80), st.integers(0, 80))
def test_a_damaged_message_is_refused_or_valid(noise, start, end):
    whole = packed(BATCH)
    try:
        batch = messages.unpack(Batch, whole[:start] + noise + whole[end:])
    except Refused as why:
        assert str(why).isprintable()
    else:
        assert "/" not in batch.suffix and batch.inputs


def test_without_the_client_library_only_a_broker_is_refused(shell, programs):
    program = "import sys; sys.modules['redis'] = None; from sidecar.cli.main import main; main()"
    words = [sys.executable, "-c", program, "attach", shell.out, "--once"]
    words += ("-w", programs.build("faults.c", "asan"))
    shell.files("out/default/queue", b"x")
    assert subprocess.run([*words, "--"], capture_output=True).returncode == 0
    refused = subprocess.run([*words, "--broker", "redis://127.0.0.1:1", "--"], capture_output=True)
    assert refused.returncode == 2 and b"fuzz-sidecar[fleet]" in refused.stderr
