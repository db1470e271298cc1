"""What the runtimes of languages and sanitizers leave in a report is not taken for the target's."""

from dataclasses import replace

import pytest
from support.fakes import FakeSymbols, ubsan_report

from sidecar.model.crash import Frame, Report, Stack
from sidecar.model.work import Ending, Failure, Input
from sidecar.triage import names
from sidecar.triage.crash import Triage
from sidecar.triage.signature import sign

pytestmark = pytest.mark.quick

HOOK = (
    ("std::process::abort", "/rustc/5980/library/std/src/process.rs"),
    ("libfuzzer_sys::initialize::{closure#0}", "/c/libfuzzer-sys-0.4.7/src/lib.rs"),
    ("<alloc::boxed::Box<F> as core::ops::Fn<A>>::call", "/rustc/5980/library/alloc/src/boxed.rs"),
    ("rust_begin_unwind", None),
    ("core::panicking::panic_fmt::h0123456789abcdef", None),
)


def signed(kind, *stack):
    frames = (Frame("/t", 0, function, file, file and 3) for function, file in stack)
    marked = tuple(replace(frame, own=names.is_own(frame, ())) for frame in frames)
    return sign(Report("asan", kind, "", (Stack("", marked),), ""), FakeSymbols())


@pytest.mark.parametrize(
    ("kind", "above"),
    [
        ("ABRT", (*HOOK, ("core::panicking::panic_bounds_check", "library/core/src/panicking.rs"))),
        ("ABRT", (*HOOK, ("core::result::unwrap_failed", None))),
        ("ABRT", (*HOOK, ("<Option<u8>>::expect", "/usr/src/rustc-1/library/core/src/option.rs"))),
        ("SEGV", [("core::ptr::read_volatile::<u8>", "/rustc/5980/library/core/src/ptr/mod.rs")]),
    ],
)
def test_a_rust_bug_is_placed_in_the_caller_of_the_library(kind, above):
    caller = ("png::read_width", "/src/png/src/lib.rs")
    assert signed(kind, *above, caller) == replace(signed(kind, caller), function="png::read_width")


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        ("png::read_width::h0123456789abcdef", "png::read_width"),
        ("png::Rows$LT$T$GT$::at::h0123456789abcdef", "png::Rows::at"),
        ("png::read::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "png::read"),
    ],
)
def test_a_rust_name_loses_the_hash_of_its_build(function, plain):
    assert names.plain_name(function) == plain


def test_a_namespace_named_core_is_the_targets():
    assert names.is_own(Frame("/t", 0, "core::slice::parse(int)", "/src/core/slice.cc", 1), ())


def test_a_summary_without_a_function_does_not_end_in_a_word_for_one():
    summary = "SUMMARY: UndefinedBehaviorSanitizer: signed-integer-overflow t.c:3:1"
    text = f"{ubsan_report(3, 'signed integer overflow: 1 + 2')}{summary} in \n"
    triage = Triage("ubsan", FakeSymbols())
    (crash,) = triage.read(Failure(0, 0, Ending.RETURNED, 0, text))
    assert triage.explain(crash, Input(b"", "test")).report.text.endswith(f"{summary}\n")
