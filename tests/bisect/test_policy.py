"""Which commits are tried, and which faults are the bug."""

from dataclasses import replace

import pytest

from sidecar.bisect.likeness import Site, is_same_bug, tokens
from sidecar.bisect.walk import Verdict, walk_back

pytestmark = pytest.mark.quick

VERDICTS = {"g": Verdict.GOOD, "b": Verdict.BAD, "s": Verdict.SKIP}


@pytest.mark.parametrize(
    ("history", "found", "oldest_bad", "most"),
    [
        ("b" * 100 + "g" * 900, "128", "64", 9),
        ("b" * 1000, None, "999", 12),
        ("b" * 300 + "s" * 700, None, "299", 32),
        ("b" * 33 + "g" + "s" * 30, "33", "32", 13),
        ("b" * 5 + "s" * 5 + "g" * 2 + "s" * 8, "10", "4", 14),
        ("b", None, "0", 1),
    ],
)
def test_the_walk_finds_a_good_commit_or_the_oldest_bad_in_few_builds(
    history, found, oldest_bad, most
):
    tried = set()

    def judge(commit):
        tried.add(commit)
        return VERDICTS[history[int(commit)]]

    line = [str(number) for number in range(len(history))]
    assert walk_back(line, judge, (Verdict.GOOD,), spare=12) == (found, oldest_bad)
    assert len(tried) <= most


def site(line="last = copy[size];", around="copy = malloc(size); {} free(copy);", **changes):
    usual = Site("heap-buffer-overflow", "medium", "last_byte", "a.c", 3, [], [], ["parse"])
    return replace(usual, line=tokens(line), context=tokens(around.format(line)), **changes)


@pytest.mark.parametrize(
    ("fault", "line_is_there", "function_is_there", "is_same"),
    [
        (site(path="old.c", offset=9), True, True, True),
        (site(kind="SEGV"), True, True, True),
        (site(kind="heap-use-after-free"), True, True, False),
        (site("last = buffer[length];"), False, True, True),
        (site("first = copy[size + 1];"), True, True, False),
        (site("*none = 1;", kind="SEGV", severity="low"), False, True, False),
        (site(function="final", path="old.c"), True, False, True),
        (site(function="twin"), True, True, False),
        (site(function="parse", callers=[]), True, False, True),
        (site("n = b[l];", "b = malloc(l); {} free(b);", function="final"), False, False, True),
        (site("sum += p[i++] * 2;", "while (1) {}", function="checksum"), False, False, False),
        (site("", "", function="final"), False, False, True),
        (site("", "", function="checksum", offset=7), False, False, False),
    ],
)
def test_moved_and_renamed_code_is_the_bug_and_its_neighbour_is_not(
    fault, line_is_there, function_is_there, is_same
):
    source = ["  last = copy[size];  // here"] * line_is_there
    assert is_same_bug(site(), fault, lambda _: source, lambda _: function_is_there) is is_same


def test_a_fault_in_an_accessor_goes_by_its_call():
    bug = site("return p[0];", function="read_u8", call=site())
    other = replace(bug, call=site("kind = read_u8(p);", function="header"))
    for fault, is_same in ((replace(bug, function="get_u8"), True), (other, False)):
        assert is_same_bug(bug, fault, lambda _: [], lambda _: True) is is_same
