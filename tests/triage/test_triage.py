"""A report goes in, and a crash with its signature comes out."""

import signal

import pytest
from support.fakes import FakeSymbols, asan_report, ubsan_report

from sidecar.model.work import Ending, Failure, Input
from sidecar.triage.crash import Triage

pytestmark = pytest.mark.quick

GIVEN = Input(b"input", "test")
LEAKS = """\
==1==ERROR: LeakSanitizer: detected memory leaks

Direct leak of 8 byte(s) in 1 object(s) allocated from:
    #0 0x5 (/t+0x5)
    #1 0x6 (/t+0x6)

Indirect leak of 8 byte(s) in 1 object(s) allocated from:
    #0 0x7 (/t+0x7)

Direct leak of 4 byte(s) in 1 object(s) allocated from:
    #0 0x8 (/t+0x8)

SUMMARY: AddressSanitizer: 20 byte(s) leaked in 3 allocation(s).
"""


def read(text, *, killed_by=0, stderr="", rules="", **symbols):
    ending = Ending.SIGNALLED if killed_by else Ending.RETURNED
    triage = Triage("asan", FakeSymbols(**symbols), rules)
    crashes = triage.read(Failure(0, 0, ending, killed_by, text, stderr=stderr))
    return [triage.explain(crash, GIVEN) for crash in crashes]


def places(faults):
    return [(f.report.sanitizer, f.report.kind, f.signature.function) for f in faults]


def test_a_report_is_signed_and_explained_with_its_source():
    (fault,) = read(asan_report(2, 9), lines=("int a[4];", "a[i] = 1;", "return;"))
    assert (fault.signature.family, fault.signature.line, fault.severity) == ("memory", 2, "high")
    assert "in f9 /src/t.c:9" in fault.report.text and ">     2 | a[i] = 1;" in fault.report.text


def test_the_caller_does_not_change_the_signature_and_the_place_does():
    reports = [asan_report(*stack) for stack in ((1, 8), (1, 9), (2, 8))]
    lines = ("a[i] = 1;", "b[i] = 1;")
    first, other_caller, other_place = (read(each, lines=lines)[0].signature for each in reports)
    assert first == other_caller != other_place
    first, other_caller, other_place = (read(each)[0].signature.by_position for each in reports)
    assert first == other_caller != other_place, "and so without the source"


def test_ubsan_and_asan_on_one_access_are_one_crash():
    (fault,) = read(ubsan_report(3, "index 9 out of bounds for type 'int[4]'") + asan_report(3))
    assert fault.report.kind == "heap-buffer-overflow" and "index 9" in fault.report.text


def test_a_later_crash_of_a_run_points_to_the_first():
    first, second = read(ubsan_report(3, "signed integer overflow: 1 + 2") + asan_report(4))
    assert not first.notes and "first shows signed-integer-overflow in f3" in second.notes[0]


def test_each_direct_leak_is_a_crash_and_is_blamed_past_allocation_wrappers():
    assert places(read(LEAKS, functions={5: "xmalloc"})) == [
        ("lsan", "memory-leak", "f6"),
        ("lsan", "memory-leak", "f8"),
    ]


def test_a_suppression_rule_covers_a_leak_by_any_frame():
    assert places(read(LEAKS, rules="leak:^f6$")) == [("lsan", "memory-leak", "f8")]


def test_a_signal_without_a_report_is_a_crash_and_other_output_is_none():
    assert places(read("", killed_by=signal.SIGSEGV)) == [("asan", "SEGV", None)]
    assert read("error: bad header\n") == []


def test_an_abort_in_assert_is_told_in_the_programs_words():
    said = "t: t.c:2: Assertion `n < 4' failed.\n"
    (fault,) = read(asan_report(1, 2, kind="ABRT"), stderr=said, functions={1: "__assert_fail"})
    assert (fault.report.kind, fault.report.summary) == (
        "assertion-failure",
        "Assertion `n < 4' failed",
    )


def test_a_trap_is_named_by_its_check():
    faults = read(asan_report(1, kind="ILL"), traps={1: 18})
    assert places(faults) == [("ubsan", "out-of-bounds-index", "f1")]


def test_skimming_gives_the_signatures_of_reading():
    triage = Triage("asan", FakeSymbols())
    for text in (asan_report(1), LEAKS, asan_report(2), asan_report(1, kind="double-free")) * 2:
        failure = Failure(0, 0, Ending.RETURNED, 0, text)
        assert [c.key for c in triage.skim(failure)] == [c.key for c in triage.read(failure)]
