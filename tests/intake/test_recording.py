import contextlib
import os
import resource

import msgpack
import pytest

from sidecar.intake.recording import Recorder, is_recording, read_inputs, read_records
from sidecar.model.errors import SetupError
from sidecar.model.work import Execution, Status


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording"


def executions(*inputs):
    return [Execution(data, 2**64 - 1, 3, Status.CRASH, False, 0, b"\2") for data in inputs]


def record(path, *inputs):
    with contextlib.closing(Recorder(path)) as recorder:
        recorder.add(executions(*inputs), "main", 7)


def inputs_in(path):
    return [each.data for each in read_inputs(path)]


def test_a_recording_is_plain_msgpack(path):
    record(path, b"\xff")
    with path.open("rb") as file:
        assert list(msgpack.Unpacker(file)) == [
            {"format": "fuzz-sidecar recording", "version": 1},
            {
                "fuzzer": "main",
                "binary": 7,
                "pattern": 2**64 - 1,
                "rank": 3,
                "status": "crash",
                "bitmap": b"\2",
                "input": b"\xff",
            },
        ]
    assert is_recording(path)


def test_a_second_recorder_appends(path):
    record(path, b"a", b"")
    record(path, bytes(4 << 20))
    assert inputs_in(path) == [b"a", b"", bytes(4 << 20)]
    assert [each.source for each in read_inputs(path)] == [f"{path}#{n}" for n in range(3)]


def test_a_last_record_torn_anywhere_is_left_out_and_written_over(path):
    record(path, b"whole")
    whole = path.stat().st_size
    record(path, b"torn" * 10)
    content = path.read_bytes()
    for length in range(whole, len(content)):
        path.write_bytes(content[:length])
        assert inputs_in(path) == [b"whole"]
        record(path, b"next")
        assert inputs_in(path) == [b"whole", b"next"]


def test_a_write_that_fails_leaves_no_part_of_its_batch(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with contextlib.closing(Recorder(path)) as recorder:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            assert not recorder.add(executions(b"fits", bytes(8192)), "main", 7)
            assert recorder.fault and "ulimit -f" in recorder.last_fault
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        recorder.add(executions(b"later"), "main", 7)
    assert inputs_in(path) == [b"later"]


def header(version):
    return msgpack.packb({"format": "fuzz-sidecar recording", "version": version})


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (header(2), "format 2.*Upgrade"),
        (header(1)[:-1], "is damaged"),
        (header(1) + b"\xc1", "is damaged"),
        (header(1) + bytes(100), "is damaged"),
        (header(1) + msgpack.packb({"input": "text"}), "is damaged"),
    ],
    ids=["newer", "torn header", "not msgpack", "zeros", "wrong type"],
)
def test_a_newer_or_damaged_recording_is_refused_and_left_as_it_is(path, content, complaint):
    path.write_bytes(content)
    with pytest.raises(SetupError, match=complaint):
        list(read_records(path))
    with pytest.raises(SetupError, match=complaint):
        Recorder(path)
    assert path.read_bytes() == content


def test_another_kind_of_file_is_not_recorded_over(path):
    path.write_text("notes")
    with pytest.raises(SetupError, match="not a recording"):
        Recorder(path)
    assert path.read_text() == "notes"


def test_a_path_that_cannot_be_written_is_a_set_up_error(path):
    with pytest.raises(SetupError, match="Cannot record to"):
        Recorder(path / "in no folder")


def test_two_campaigns_cannot_record_to_one_file_at_once(path):
    with contextlib.closing(Recorder(path)), pytest.raises(SetupError, match="Another campaign"):
        Recorder(path)


def test_a_fifo_is_refused_and_not_waited_for(path):
    os.mkfifo(path)
    with pytest.raises(SetupError, match="Cannot record to"):
        Recorder(path)
