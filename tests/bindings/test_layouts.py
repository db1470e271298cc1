"""What C and Python both read is the same on both sides."""

import ctypes
import re
import subprocess

import pytest
from support import tap
from support.programs import TARGETS, tool

from sidecar.bindings import drain, shim, snapshot
from sidecar.directed import area
from sidecar.model import work
from sidecar.model.build import Style

NATIVE = TARGETS.parent.parent / "native"
MODULES = (drain, area, shim, snapshot, tap)
STRUCTURES = [
    value
    for module in MODULES
    for value in vars(module).values()
    if isinstance(value, type)
    and issubclass(value, ctypes.Structure)
    and value.__module__ == module.__name__
]
ENUMS = {"SC_RING_": drain.Verdict, "SC_STYLE_": Style, "SC_TASK_": area.Task}
CONSTANTS = {
    **{
        f"SC_{name}": value
        for module in (drain, area, shim)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int) and not hasattr(work, name)
    },
    **{prefix + member.name: member for prefix, enum in ENUMS.items() for member in enum},
    **{f"SC_{member.name}": member for member in (*work.Status, *work.Ending)},
    **{f"SC_WAY_{way.upper()}": number for number, way in enumerate(drain.WAYS)},
    **{f"SC_FOR_{name.upper()}": n for n, name in enumerate(snapshot.REASONS) if n},
    "SC_MODE_EDGES": drain.MODES.index("simplify_trace"),
    "SC_MODE_COUNTS": drain.MODES.index("unique_trace"),
    "SC_MODE_SAVED_ONLY": drain.MODES.index("coverage_increase"),
    "SC_BATCH_INPUTS": work.MAX_BATCH_INPUTS,
    "SC_INPUT_BYTES": work.MAX_INPUT_BYTES,
}


def facts_of(structure):
    """C expressions, and the values that Python expects of them."""
    name = "struct sc" + re.sub("([A-Z])", r"_\1", structure.__name__).lower()
    facts = {
        f"sizeof({name})": ctypes.sizeof(structure),
        f"_Alignof({name})": ctypes.alignment(structure),
    }
    for field, kind in structure._fields_:
        member = f"(({name} *)0)->{field}"
        facts[f"offsetof({name}, {field})"] = getattr(structure, field).offset
        facts[f"sizeof({member})"] = ctypes.sizeof(kind)
        if getattr(kind, "_type_", None) in tuple("bBhHiIlLqQ"):
            facts[f"(typeof({member}))-1 < 0"] = kind(-1).value < 0
    return facts


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    expressions = [*CONSTANTS, *(fact for each in STRUCTURES for fact in facts_of(each))]
    headers = ("drain/drain.h", "search/area.h", "shim/protocol.h", "tap/tap.h", "stdio.h")
    lines = [
        *(f'#include "{header}"' for header in headers),
        "int main(void) {",
        *(f'printf("%llu\\n", (unsigned long long)({each}));' for each in expressions),
        "}",
    ]
    program = tmp_path_factory.mktemp("layouts") / "layouts"
    command = [tool("cc"), "-I", NATIVE, "-x", "c", "-", "-o", program]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    values = map(int, subprocess.check_output([program]).split())
    return dict(zip(expressions, values, strict=True))


@pytest.mark.parametrize("structure", STRUCTURES, ids=lambda structure: structure.__name__)
def test_a_structure_has_the_layout_of_its_header(in_c, structure):
    expected = facts_of(structure)
    assert {fact: in_c[fact] for fact in expected} == expected


def test_constants_and_enums_have_the_values_of_their_headers(in_c):
    assert {name: in_c[name] for name in CONSTANTS} == CONSTANTS


def test_the_quick_format_reads_an_entry_field_for_field():
    values = (2**64 - 1, 2**32 - 2, 2**32 - 3, 2**32 - 4, 2**32 - 5, 250, True, 249, True)
    assert len(values) == len(drain.Entry._fields_)
    assert drain.ENTRY.unpack(bytes(drain.Entry(*values))) == values
