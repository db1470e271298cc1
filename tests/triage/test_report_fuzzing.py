"""The parser and the signing, on what real runtimes print and on seeded damage to it."""

import contextlib
import re
import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.causes import PROGRAMS, check
from support.checking import Bench
from support.fakes import FakeSymbols

from sidecar.check.symbols import BuildSymbols
from sidecar.model.crash import SEVERITIES, Frame, Report, Stack
from sidecar.model.text import printable_lines
from sidecar.model.work import Ending, Failure, Input
from sidecar.oracles import ORACLES
from sidecar.oracles.base import LEAK
from sidecar.triage import kinds, names
from sidecar.triage.crash import Triage
from sidecar.triage.parse import parse_reports
from sidecar.triage.signature import sign

NAMES = (
    *("arithmetic.c", "bad_frees.c", "bad_length.c", "exceptions.cc", "index_sizes.c"),
    *("leak_wrappers.c", "null_callbacks.c", "recursion.c", "uninitialised.c"),
)
SAFE_KIND = re.compile(r"\w[\w-]{0,59}", re.ASCII)
PIECES = (
    *("\n", " ", ":", "(", ")", "/*", "#0 ", "#1 0x1 (", "+0x1)", "0x", "9" * 30, "٣", "\0"),
    *("==1==", "==1==ERROR: AddressSanitizer: ", "==1==WARNING: MemorySanitizer: ", "SUMMARY: "),
    *("SUMMARY: AddressSanitizer: ", ": runtime error: ", "Direct leak of ", "../../", "-rf"),
    *("READ of size ", " on address ", " in thread ", " (BuildId: ", "\x1b[2J", "\udc80", '"'),
)
pieces = st.one_of(st.sampled_from(PIECES), st.text(max_size=8))
places = st.integers(0, 1 << 20)


@pytest.fixture(scope="module")
def texts(suite, tmp_path_factory):
    """What the runtimes of clang and gcc print for one input of each cause."""
    cases = [(name, compiler) for name in NAMES for compiler in ("clang-19", "gcc")]
    printed = []
    for name, compiler in cases:
        for build in suite.builds(name, compiler):
            with Bench(build, tmp_path_factory.mktemp("reports"), timeout=20_000) as bench:
                for cause in PROGRAMS[name].causes:
                    failure = bench.executor.run_alone(cause.inputs[0], leaks=True, detailed=True)
                    printed += [failure.reports] if failure else []
    return printed


@pytest.fixture(scope="module")
def reader():
    with contextlib.closing(BuildSymbols()) as symbols:
        yield Triage("asan", symbols)


def assert_is_understood(reader, text):
    for crash in reader.read(Failure(0, 0, Ending.SIGNALLED, 6, text, stderr=text)):
        fault = reader.explain(crash, Input(b"", "test"))
        shown = fault.report
        assert SAFE_KIND.fullmatch(shown.kind)
        assert shown.sanitizer in ORACLES and fault.severity in SEVERITIES
        assert shown.text == printable_lines(shown.text) and "\n" not in shown.summary


@settings(max_examples=400)
@given(places, st.lists(st.tuples(places, st.integers(0, 40), pieces), max_size=8))
def test_a_damaged_report_is_understood(texts, reader, which, edits):
    text = texts[which % len(texts)]
    for place, cut, piece in edits:
        at = place % (min(len(text), 1500) + 1)
        text = text[:at] + piece + text[at + cut :]
    assert_is_understood(reader, text)


@settings(max_examples=200)
@given(st.lists(st.tuples(places, places, st.integers(1, 30)), max_size=6))
def test_spliced_reports_are_understood(texts, reader, parts):
    spliced = []
    for which, start, count in parts:
        lines = texts[which % len(texts)].splitlines(keepends=True)
        spliced += lines[start % len(lines) :][:count]
    assert_is_understood(reader, "".join(spliced))


@settings(max_examples=300)
@given(st.lists(pieces, max_size=30).map("".join))
def test_any_text_is_understood(reader, text):
    assert_is_understood(reader, text)


def test_a_report_that_is_cut_off_after_its_headline_keeps_its_kind(texts):
    for text in texts:
        whole = parse_reports(text, "asan")[0]
        first = re.search("(Sanitizer|runtime error): .*\n", text).end()
        if whole.kind == LEAK:  # its headline is that of the whole list
            first = re.search("leak of .*\n", text).end()
        summary = text.index("SUMMARY: ")
        for end in (*range(first, len(text), 199), *range(summary, summary + 70)):
            assert parse_reports(text[:end], "asan")[0].kind == whole.kind, text[:end]


def test_reports_that_follow_each_other_are_each_read(texts):
    apart = [report.kind for text in texts for report in parse_reports(text, "asan")]
    assert [report.kind for report in parse_reports("".join(texts), "asan")] == apart


@pytest.mark.parametrize("kind", ["asan", "msan"])
def test_a_target_that_prints_a_report_without_failing_makes_no_bug(
    texts, programs, tmp_path, kind
):
    inputs = [bytes([status]) + text.encode() for text in texts[::4] for status in (0, 1)]
    assert check([programs.build("echo.c", kind)], inputs, tmp_path) == []


def seconds_for(function, *arguments):
    started = time.thread_time()
    function(*arguments)
    return time.thread_time() - started


@pytest.mark.parametrize(
    "start",
    [
        "",
        "==1==ERROR: AddressSanitizer: ",
        "==1==ERROR: AddressSanitizer: SEGV\n    #0 0x1 (",
        "==1==ERROR: LeakSanitizer: detected memory leaks\nDirect leak of \n",
        "a.c:1: runtime error: ",
    ],
)
def test_no_repeated_piece_makes_parsing_slow(start):
    """At this size, linear time is milliseconds and quadratic time is minutes."""
    for piece in (*PIECES, "=", "1", ":1", "index ", "applying ", "load of value  type '"):
        text = start + piece * (200_000 // len(piece))
        assert seconds_for(parse_reports, text, "asan") < 2, piece


def test_no_repeated_piece_makes_a_name_or_a_line_slow():
    for piece in ("<", "(", "<>", "A", "_", "a::", ".part.1", "operator", "operator ", "/*", "'"):
        text = piece * (100_000 // len(piece))
        frame = Frame("t", 1, function=text, file=f"/usr/include/{text}", line=1)
        assert seconds_for(names.is_own, frame, ()) < 2, piece
        for kind in ("SEGV", "ABRT", LEAK):
            report = Report("asan", kind, "", (Stack("", (frame,)),), "")
            assert seconds_for(sign, report, FakeSymbols(lines=[text])) < 2, piece


functions = st.lists(
    st.sampled_from([*"<>(){}[]'*&.~ ", "::", "operator", "const", "die", "xmalloc", "get8", "f"])
).map("".join)
frames = st.builds(
    Frame,
    module=st.sampled_from(["", "/t"]),
    offset=places,
    function=st.none() | functions,
    file=st.sampled_from([None, "a.c", "/b/b.c"]),
    line=st.none() | st.integers(1, 5),
    function_line=st.none() | st.integers(1, 5),
    own=st.booleans(),
)


@settings(max_examples=300)
@given(
    st.sampled_from(["SEGV", "ABRT", "double-free", kinds.STACK_OVERFLOW, "invalid-shift-base"]),
    st.lists(frames, max_size=5),
    st.integers(1, 4),
    st.lists(pieces, max_size=4),
)
def test_any_stack_is_signed_and_its_folders_do_not_count(kind, stack, repeats, lines):
    def signed(stack):
        report = Report("asan", kind, "", (Stack("", tuple(stack) * repeats),), "")
        return replace(sign(report, FakeSymbols(lines=lines)), file=None)

    moved = [replace(frame, file=frame.file and f"/elsewhere/{frame.file}") for frame in stack]
    assert signed(stack) == signed(moved)
