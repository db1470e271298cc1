"""Minimizing text: against real parsers in this process, and then on a sanitizer build."""

import ast
import json
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.check import brackets
from sidecar.check.minimize import improvements


def smallest(data, shows):
    """`shows` raises for bad syntax. Returns the result, and every input that was tried."""
    tried = []

    def holds(candidate):
        tried.append(candidate)
        try:
            return bool(shows(candidate))
        except (ValueError, SyntaxError):
            return False

    assert holds(data)
    with warnings.catch_warnings(action="ignore"):
        result = [data, *improvements(data, holds)][-1]
    assert len(set(tried)) == len(tried)
    return result, tried


def has_twin_lists(data):
    return "[[], []]" in json.dumps(json.loads(data))


def has_nested_reference(data):
    parents = ElementTree.fromstring(data).iter()
    return any(
        child.tag == each.tag and "ref" in child.attrib for each in parents for child in each
    )


def raises_a_slice(data):
    nodes = (node for node in ast.walk(ast.parse(data)) if isinstance(node, ast.BinOp))
    return any(isinstance(n.op, ast.Pow) and isinstance(n.left, ast.Subscript) for n in nodes)


def calls_in_blocks(data):
    words = b" ".join(re.findall(rb"\w+|\S", data))
    while (
        inner := re.sub(rb"\bif \w+ then ((?:(?!\b(if|end)\b).)*)end\b", rb"\1", words)
    ) != words:
        words = inner
    return not re.search(rb"\b(if|then|end)\b", words) and re.search(rb"boom \( \w+ \)", words)


def matching(pattern):
    """For scripts, of which it takes only the given forms."""
    return lambda data: re.fullmatch(pattern, data)


PYTHON = b"""class Thing(Base):
    def run(self, items):
        for item in items:
            try:
                total = compute(item[1:2, ...] ** -limit)
            except ValueError as error:
                pass
"""
XML = b"""<?xml version="1.0"?>
<library id="1"><!-- it's <old -->
<book lang="en"><title>Don't (panic</title><book ref="y" year="1999"><br/>it's</book></book>
</library>"""


@pytest.mark.quick
@pytest.mark.parametrize(
    ("data", "shows", "wanted"),
    [
        (b'{"a": [1, {"b]": [[], []]}, "it\'s"], "c": null}', has_twin_lists, rb"\[\[\],\[\]\]"),
        (XML, has_nested_reference, rb'<(\w)><\1 ref=""/></\1>'),
        (PYTHON, raises_a_slice, rb"\w\[.\]\*\*\w"),
        (b"if a then x = 1 if b then boom(c) end y = 2 end z", calls_in_blocks, rb"boom\(\w\)"),
        (
            b'f(\xff "a ]] {{ if (a) { zap(\x80,"x") } ) \0',
            matching(rb"(?s).*zap\(.+\).*"),
            rb"zap\(.\)",
        ),
    ],
)
def test_text_ends_as_small_as_by_hand(data, shows, wanted):
    assert re.fullmatch(wanted, smallest(data, shows)[0])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("start", "result"),
    [
        (b"if(x){go()}else{no()}", b"go()"),
        (b"try{go()}catch(e){}", b"go()"),
        (b"function f(){go()}f()", b"go()"),
        (b"function f(x){return go(x)}f([1])", b"go([1])"),
        (b"(function(x){go(x)})([1])", b"go([1])"),
        (b"var list=[1,2];list.go()", b"[1,2].go()"),
        (b"go(make(3,4)+size)", b"go(9)"),
        (b"(let ((x 7)) (go x x))", b"(go 0 0)"),
        (b"count=1;count+=count", b"a=1;a+=a"),
    ],
)
def test_one_step_crosses_forms_that_are_all_invalid(start, result):
    assert smallest(start, lambda data: data in (start, result))[0] == result


@pytest.mark.quick
def test_a_large_input_takes_few_runs():
    rows = [{"id": n, "tags": ["a", "b"], "more": {"x": [n, n]}} for n in range(1500)]
    rows[1234]["more"]["x"] = [[], []]
    result, tried = smallest(json.dumps(rows).encode(), has_twin_lists)
    assert result == b"[[],[]]" and len(tried) < 200


@pytest.mark.quick
def test_deep_nesting_goes_by_halves():
    def is_deep(data):
        return re.fullmatch(rb"\[*1?\]*", data) and data.count(b"[") == data.count(b"]") >= 5

    result, tried = smallest(b"[" * 5000 + b"1" + b"]" * 5000, is_deep)
    assert result == b"[[[[[]]]]]" and len(tried) < 300


@pytest.mark.quick
def test_the_filler_leaves_a_texts_syntax_and_fills_binary_data():
    assert smallest(b"say(a,b)", lambda data: len(data) == 8)[0] == b"say(a,b)"
    assert smallest(b"\1\2\3\4", lambda data: data[3:] == b"\4")[0] == b"000\4"


@pytest.mark.quick
@settings(max_examples=30)
@given(st.lists(st.sampled_from([*"()[]{}\"'`,;=\\\n a", "<a>", "</a>", "/*", "*/", "\xff"])))
def test_any_text_can_be_read_and_shrunk(parts):
    data = "".join(parts).encode("latin-1") + b"!"
    for group in brackets.read(data, quotes=True):
        inner = [edge for unit in group.body for edge in (unit.start, unit.end)]
        edges = [group.start, group.inside[0], *inner, group.inside[1], group.end]
        assert edges == sorted(edges)
    steps = [data, *improvements(data, lambda candidate: len(candidate) > len(data) // 2)]
    assert len(steps[-1]) == len(data) // 2 + 1


@pytest.mark.parametrize(
    ("data", "result"),
    [
        (b"add(pad(add(spin(12), 3)), fit(99))", b"pad(9)"),
        (b"add(hold(add(1, 0)), keeper(1))", b"hold(1)"),
    ],
)
def test_it_keeps_the_caller_and_tells_its_progress(shell, programs, data, result):
    build = programs.build("calls.c", "asan")
    shell.sidecar("check", "-o", "out", "-w", build, shell.files("inputs", data), status=1)
    (bug,) = shell.bugs()
    done = shell.sidecar("minimize", "out", bug["id"])
    assert Path(bug["smallest_input"]).read_bytes() == result
    assert done.stderr.startswith(f"sidecar: Minimizing {len(data)} bytes\n")
    assert "\x1b" not in done.stderr and done.stdout.count("\n") == 1
