"""Reads from a C or C++ function's source what its binary may lack: its declaration, and the
conditions and the work that an optimiser has removed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sidecar.model.crash import Frame
from sidecar.model.function import Action, Declaration, Holds, Parameter
from sidecar.triage.names import short_name
from sidecar.triage.source import Place, Source, variables

_MAX_LINES_ABOVE = 100
_CONDITION = re.compile(r"\s*(else\s*|(else\s+)?(if|switch)\s*\(.*)", re.DOTALL)
_ASSERTS = re.compile(r"(?i)\s*\w*assert\w*\s*\(")
_TEST = re.compile(r"(?!.*\?)(\s*!|.*?([=!<>]=|&&|\|\||\s[<>]\s)).*", re.DOTALL)
_ACTIONS = {
    Action.LOOPS: r"\b(for|while)\s*\((?!\s*(0|false)\s*\))",
    Action.READS: r"->\w+\b(?!\s*(=[^=]|\())",
    Action.WRITES: r"->\w+\s*([-+*|&^]?=[^=]|\+\+|--)",
}
_TYPES = {
    Holds.TEXT: r"(?<!signed )\bchar\b[^*]*\*[^*[]*$|\bstring(_view)?\b",
    Holds.BYTES: r"\b(char|u?int\d*(_t)?)\b.*[*[]",
    Holds.ADDRESS: r"\bvoid\b",
    Holds.OBJECT: r"[*&]",
    Holds.TRUTH: r"\b(bool|_Bool)\b",
    Holds.SIZE: r"\bsize_t\b",
}


@dataclass(frozen=True)
class FunctionText:
    declaration: Declaration
    body: str  # without comments and literals
    is_guarded: bool  # the frame's statement runs only on a condition

    def actions(self, texts: Iterable[str]) -> Action:
        """Returns the work that it shows. `texts` names the parameters that it may examine."""
        found = Action.NOTHING
        for action, pattern in _ACTIONS.items():
            if re.search(pattern, self.body):
                found |= action
        for name in map(re.escape, filter(None, texts)):
            if re.search(rf"(?<![\w.>]){name}\s*\[|[^\w\s]\s*\*{name}\b", self.body):
                found |= Action.EXAMINES
        return found


def read(frame: Frame, source: Source) -> FunctionText | None:
    """Returns the function of a frame, unless its source is gone or a macro makes it."""
    if not frame.line or not frame.function or (frame.file or "").endswith(".rs"):
        return None
    header = re.compile(rf"(.*?)(?<!\w){re.escape(short_name(frame.function))}\s*\(([^()]*)", re.S)
    if not frame.function_line:  # as with -gline-tables-only
        lines = source(frame.file, frame.module)[: frame.line]
        above = range(len(lines), max(len(lines) - _MAX_LINES_ABOVE, 0), -1)
        first = next((n for n in above if header.match(lines[n - 1].partition("//")[0])), None)
        frame = replace(frame, function_line=first)
    place = Place.of(frame, source)
    if not place or not (head := header.match(place.statements[0].text)):
        return None

    statements, blocks = place.statements, place.statements[place.index].blocks
    is_guarded = place.text.split()[0] in ("if", "else") or bool(
        _ASSERTS.match(place.text) and variables(place.text)
    )
    for index in range(1, place.index):
        this, following = statements[index : index + 2]
        opened = following.blocks[len(this.blocks) :]
        governs = opened[0] in blocks if opened else index + 1 == place.index
        is_guarded |= governs and bool(_CONDITION.fullmatch(this.text))
    body = ";".join(each.text for each in statements)
    return FunctionText(_declared(head[1], head[2]), body[len(statements[0].text) :], is_guarded)


def is_called_once(callee: Frame, caller: Frame, source: Source) -> bool:
    """Tells whether a function's own file calls it in one place, and that is the caller's."""
    name, lines = short_name(callee.function or ""), source(callee.file, callee.module)
    call = re.compile(rf"(?<!void )\b{re.escape(name)}\s*\(")
    calls = sum(len(call.findall(line.partition("//")[0])) for line in lines if name in line)
    return calls == 1 and callee.file == caller.file


def with_verdicts(
    declared: Declaration, callee: Frame, caller: Frame, source: Source
) -> Declaration:
    """Marks the numbers for which a caller passes the outcome of a test, as C does with an int."""
    place = Place.of(caller, source)
    arguments = place.arguments(short_name(callee.function or "")) if place else []
    if len(arguments) != len(declared.parameters):
        return declared
    parameters = (
        Parameter(name, Holds.TRUTH if holds is Holds.NUMBER and _TEST.fullmatch(given) else holds)
        for (name, holds), given in zip(declared.parameters, arguments, strict=True)
    )
    return replace(declared, parameters=tuple(parameters))


def _declared(before: str, listed: str) -> Declaration:
    parameters = []
    for each in map(str.strip, listed.split(",")):
        if each not in ("", "void", "..."):
            fitting = (holds for holds, words in _TYPES.items() if re.search(words, each))
            name = re.findall(r"\w+", each.partition("=")[0])[-1:]
            parameters.append(Parameter("".join(name), next(fitting, Holds.NUMBER)))
    is_number = re.search(r"\b(int|long|unsigned|size_t|u?int\d+_t) *$", before)
    return Declaration(
        parameters=tuple(parameters),
        result=Holds.NUMBER if is_number else None,
        variadic="..." in listed or "va_list" in listed,
        noreturn="noreturn" in before.lower(),
    )
