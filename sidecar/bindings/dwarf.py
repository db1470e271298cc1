"""Reads how a function is declared from a binary's debug information.

pyelftools would take minutes to search a large binary, so llvm-dwarfdump finds the function's
entry, and only what that refers to is parsed here.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from sidecar.bindings.symbolizer import find_symbolizer
from sidecar.model.function import Declaration, Holds, Parameter

_SECONDS = 120
_ENTRY = re.compile(rb"(?m)^(0x[0-9a-f]+): +(?:Compile Unit|DW_TAG_subprogram)")
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_REFERENCES = ("reference_type", "rvalue_reference_type")
_STRING = re.compile(r"basic_string(_view)?<|&str$|(String|StringRef|StringPiece|Arguments)$")
_STREAM = re.compile(r"basic_(o|o?string|ostr)stream<|operator<<|stream$")


def declaration(module: str, address: int, name: str, line: int | None) -> Declaration | None:
    """Returns that of a function at `address`, which may be inlined there, by its bare name and
    its first line. There is none without types, as with -gline-tables-only."""
    if not (symbolizer := find_symbolizer()):
        return None
    program = Path(os.path.realpath(symbolizer)).with_name("llvm-dwarfdump")
    try:
        answer = subprocess.check_output(
            [program, "--show-parents", f"--lookup={address:#x}", module],
            stderr=subprocess.DEVNULL,
            env={},
            timeout=_SECONDS,
            process_group=0,
        )
        unit_offset, *_, offset = (int(each, 16) for each in _ENTRY.findall(answer))
        with open(module, "rb") as file:
            dwarf: Any = ELFFile(file).get_dwarf_info(
                relocate_dwarf_sections=False, follow_links=False
            )
        holder = dwarf.get_CU_at(unit_offset).get_DIE_from_refaddr(offset)
        named = (each for each in _functions(holder) if _bare(_name(each)) == _bare(name))
        return _declared(max(named, key=lambda each: _value(each, "decl_line") == line))
    except Exception:  # pyelftools raises all sorts for forms that it does not know
        return None


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_") if entry else ""


def _bare(name: str) -> str:
    return name.partition("<")[0]


def _origins(entry: Any) -> Iterator[Any]:
    """Yields an entry, and those that it is an instance or the definition of."""
    yield entry
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            yield from _origins(entry.get_DIE_from_attribute(link))


def _value(entry: Any, attribute: str) -> Any:
    found = (each.attributes.get(f"DW_AT_{attribute}") for each in _origins(entry))
    return next((each.value for each in found if each), None)


def _name(entry: Any) -> str:
    return os.fsdecode(_value(entry, "name") or b"") if entry else ""


def _functions(entry: Any) -> Iterator[Any]:
    """Yields a function and all that is inlined into it."""
    if _tag(entry) in ("subprogram", "inlined_subroutine"):
        yield entry
    for child in entry.iter_children():
        yield from _functions(child)


def _type(entry: Any) -> Any:
    """Returns an entry's type without aliases and qualifiers, or None for void."""
    typed = next((each for each in _origins(entry) if "DW_AT_type" in each.attributes), None)
    found = typed and typed.get_DIE_from_attribute("DW_AT_type")
    return _type(found) if _tag(found) in _ALIASES else found


def _declared(function: Any) -> Declaration | None:
    # An instance may have lost parameters, and a declaration in a class has no names for them.
    source = [each for each in _origins(function) if "DW_AT_declaration" not in each.attributes][-1]
    if not _value(source, "decl_line") and not _value(source, "artificial"):
        return None
    children = list(source.iter_children())
    given = [each for each in children if _tag(each) == "formal_parameter"]
    types = list(map(_type, given))
    has_list = any(_name(_type(each)) == "__va_list_tag" for each in types if each)
    has_dots = any(_tag(each).endswith(("unspecified_parameters", "_pack")) for each in children)
    result = _type(source)
    return Declaration(
        parameters=tuple(map(Parameter, map(_name, given), map(_holds, types))),
        result=_holds(result) if result else None,
        variadic=has_list or (has_dots and bool(given)),
        noreturn=bool(_value(function, "noreturn")),
    )


def _holds(type_: Any) -> Holds:
    if _tag(type_) in _REFERENCES:
        type_ = _type(type_)
    elif _tag(type_) == "pointer_type":
        type_ = _type(type_)
        if not type_:
            return Holds.ADDRESS
        if _tag(type_) in ("base_type", "pointer_type"):
            return Holds.TEXT if _name(type_) in ("char", "wchar_t") else Holds.BYTES
    name = _name(type_)
    if _tag(type_) == "base_type" and name in ("bool", "_Bool"):
        return Holds.TRUTH
    if _tag(type_) in ("base_type", "enumeration_type"):
        return Holds.SIZE if {"long", "unsigned"} <= {*name.split()} else Holds.NUMBER
    if _STRING.match(name) or (_tag(type_) == "array_type" and _name(_type(type_)) == "char"):
        return Holds.TEXT
    return Holds.STREAM if type_ and _has_stream(type_) else Holds.OBJECT


def _has_stream(class_: Any) -> bool:
    for child in class_.iter_children():
        if _tag(child) == "subprogram" and _STREAM.match(_name(child)):
            return True
        part = _type(child) if _tag(child) in ("member", "inheritance") else None
        if _STREAM.match(_name(part)) or (_tag(child) == "inheritance" and _has_stream(part)):
            return True
    return False
