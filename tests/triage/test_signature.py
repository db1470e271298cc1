"""The rules of grouping that need no process."""

import pytest
from support.fakes import FakeSymbols

from sidecar.model.crash import Frame, Report, Stack
from sidecar.triage import names
from sidecar.triage.parse import BAD_CALL, parse_reports
from sidecar.triage.severity import judge
from sidecar.triage.signature import sign

pytestmark = pytest.mark.quick


def at(function, line=1, offset=0):
    return Frame("/t", offset, function, "/src/t.c", line, function_line=1)


def signed(kind, *frames):
    return sign(Report("asan", kind, "", (Stack("", frames),), ""), FakeSymbols())


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        ("parse.isra.0.cold", "parse"),
        ("ns::parse(int) [clone .part.0]", "ns::parse"),
        ("name[abi:cxx11](int)", "name"),
        ("(anonymous namespace)::A::~A()", "A::~A"),
        ("std::map<int, a::B> const& ns::find<a::B>(int) const &", "ns::find"),
        ("char* at<((1)>(2))>(void (*)(int))", "at"),
        ("decltype(a->b) get<T>(T)", "get"),
        ("bool operator<<int>(A<int>, A<int>)", "operator<"),
        ("A& A::operator<<<int>(int)", "A::operator<<"),
        ("operator<< <int>", "operator<<"),
        ("A::operator->() const", "A::operator->"),
        ("A::operator bool() const", "A::operator bool"),
        ("operator new[](unsigned long)", "operator new"),
        ("parse_operator()", "parse_operator"),
        ("f(int)::$_3::operator()(int) const", "f::lambda::operator()"),
        ("f()::'lambda0'(int)::operator()(int) const", "f::lambda::operator()"),
        ("A::operator()()::{lambda(int)#2}::operator()(int)", "A::operator()::lambda::operator()"),
    ],
)
def test_a_name_loses_what_compilers_and_instances_differ_in(function, plain):
    assert names.plain_name(function) == plain


@pytest.mark.parametrize(
    ("test", "fitting", "others"),
    [
        (
            names.sounds_like_abort_helper,
            "die png_error _bfd_assert LogMessageFatal::~LogMessageFatal() CHECK throw_bad_size",
            "expect_token check_header error_frame diet main",
        ),
        (
            names.is_allocation_wrapper,
            "xmalloc bfd_zalloc stbi__malloc_mad3 g_strdup Arena::Allocate(int) my_free",
            "alloc_table free_list renew main",
        ),
        (names.is_accessor, "bfd_getl32 read_u16 LoadBE64 put_byte my_memcpy", "read_header get"),
    ],
)
def test_helpers_are_known_by_their_names(test, fitting, others):
    assert [name for name in f"{fitting} {others}".split() if test(at(name))] == fitting.split()


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("/usr/include/stb/stb_image.h", True),
        ("/src/compat/stdlib.h", True),
        ("/usr/include/stdlib.h", False),
        ("/usr/include/x86_64-linux-gnu/bits/string_fortified.h", False),
        ("/usr/lib/gcc/x86_64-linux-gnu/12/include/emmintrin.h", False),
    ],
)
def test_inline_code_of_the_system_is_not_the_targets(file, own):
    assert names.is_own(Frame("/t", 0, "f", file, 1), ()) == own


def test_two_checks_in_one_helper_with_one_caller_stay_two():
    first, second = (
        signed("ABRT", at("die"), at("assert_valid", line), at("load")) for line in (2, 3)
    )
    assert first.function == "load" and first.by_position != second.by_position


def test_a_stack_that_ends_in_a_wrapper_asks_for_a_deeper_one():
    assert not signed("memory-leak", at("xmalloc")).conclusive
    assert signed("memory-leak", at("xmalloc"), at("load")).conclusive


def test_faults_without_a_line_are_told_apart_by_their_instruction():
    assert len({signed("SEGV", at("load", None, offset)).by_position for offset in (8, 40)}) == 2


def test_a_cycle_is_the_same_wherever_the_stack_ran_out():
    cycle = [at("value"), at("array"), at("item")]
    stacks = [cycle * 80, cycle[1:] + cycle * 80, [at("digits")] * 5 + cycle[2:] + cycle * 80]
    assert len({signed("stack-overflow", *stack) for stack in stacks}) == 1


@pytest.mark.parametrize(("address", "severity"), [(0, "low"), (0x41414141, "high")])
def test_a_call_of_a_wild_address_is_worse_than_one_of_null(address, severity):
    (report,) = parse_reports(
        f"{BAD_CALL}.\nAddressSanitizer:DEADLYSIGNAL\n{'=' * 65}\n"
        f"==1==ERROR: AddressSanitizer: SEGV on unknown address {address:#014x} (pc 0x1)\n",
        "asan",
    )
    assert judge(report)[0] == severity
