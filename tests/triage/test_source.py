"""Reading a function's source: whatever it holds, and however it is laid out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.model.crash import Frame
from sidecar.triage.flow import RESULT, carried
from sidecar.triage.lookups import lookup_behind
from sidecar.triage.source import Place, assignments, variables


def frames_at(text, *marks):
    """Returns the source of a function, and a frame at each text in it."""
    frames = []
    for mark in marks:
        before = text[: text.index(mark)]
        line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
        frames.append(Frame("m", 0, "f", "f.c", line, column, function_line=1))
    return (lambda *_: text.split("\n")), *frames


@pytest.mark.parametrize(
    ("statement", "mark", "operand"),
    [
        ("x = a->b[i + 1].c + d;", "a->", "a->b[i + 1].c"),
        ("x = a->b[i].c + d;", "c +", "a->b[i].c"),
        ("x = y + *p++;", "*p", "*p++"),
        ("t[i] = u[j];", "= u", "t[i]"),
        ("x = read(p +\n   at, n) * 2;", "read", "read(p +\n   at, n)"),
    ],
)
def test_the_operand_at_a_column(statement, mark, operand):
    source, frame = frames_at(f"void f(void) {{\n  {statement}\n}}", mark)
    assert Place.of(frame, source).operand.strip() == operand


def test_variables_leave_out_types_calls_and_constants():
    text = "(unsigned char)s->data[at + MAX] + sizeof(int) * size(n)"
    assert variables(text, holders=False) == {".data", "at", "n"}
    assert [each.target for each in assignments("a = b[i] += c->d = e <= f")] == ["a", "b[]", ".d"]


@pytest.mark.parametrize(
    ("between", "is_bad"),
    [
        ("", False),
        ("at = size / 2;", True),
        ("at = size; at = 0;", False),
        ('/* at = size; */ puts("at = size;");', False),
        ("for (at = 0; at < size; at++)", True),
        ("for (at = 0; at < 4; at++)", False),
    ],
)
def test_a_bad_value_is_followed_through_assignments_and_loops(between, is_bad):
    text = f"void f(int w, int h) {{\n  int at, size = w * h;\n  {between}\n  t[at] = 0;\n}}"
    source, first, later = frames_at(text, "* h", "t[at]")
    assert ("at" in carried([first], [later], {RESULT}, source, 0)[1]) == is_bad


PIECES = [*"(){}[];,=*&<>\"'#\\\n ", "if", "for", "->", "++", "/*", "*/", "//", "a", "f", "return"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=30), st.lists(st.sampled_from(PIECES), max_size=30)
)
def test_any_text_is_read_without_an_error(before, after):
    text = f"f(a) {{ {''.join(before)}\nx = y;{''.join(after)}z[a] }}"
    source, first, later = frames_at(text, "= y;", "z[a]")
    reached = carried([first, first], [later, later], {RESULT, "a"}, source, 4)
    assert reached is None or reached[0].index > 0
    if place := Place.of(later, source):
        assert place.operand in place.text and lookup_behind(place, later, source) is None
