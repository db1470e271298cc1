"""Reads a C or C++ function's source, as far as that can be done without its headers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sidecar.model.crash import Frame
from sidecar.model.function import Action, Declaration, Holds, Parameter
from sidecar.triage.names import short_name

_MAX_LINES = 200
_NO_CODE = re.compile(r"""(?m)/\*[\s\S]*?\*/|//.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'|^ *#.*""")
_LOOP = re.compile(r"\b(for|while) *\((?! *(0|false) *\))")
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
    is_guarded: bool  # the frame's line runs only on a condition

    def actions(self, texts: Iterable[str]) -> Action:
        """Returns whether it loops, and whether it looks into the parameters named `texts`."""
        found = Action.LOOPS if _LOOP.search(self.body) else Action.NOTHING
        for name in map(re.escape, filter(None, texts)):
            if re.search(rf"(?<![\w.>]){name} *\[|[^\w\s] *\*{name}\b", self.body):
                found |= Action.EXAMINES
        return found


def read(frame: Frame, lines: Sequence[str]) -> FunctionText | None:
    """Returns the function of a frame, unless a macro makes it or it is very long."""
    line = frame.line
    if not line or not frame.function or (frame.file or "").endswith(".rs"):
        return None
    first = frame.function_line or max(line - _MAX_LINES, 1)
    text = "\n".join(lines[first - 1 : line + _MAX_LINES])
    text = _NO_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)
    name = re.escape(short_name(frame.function))
    heads = re.finditer(rf"(?m)^(.*?)(?<!\w){name}\s*\(([^(){{}};]*)\)[\w\s]*\{{", text)
    above = [each for each in heads if first + text.count("\n", 0, each.start()) <= line]
    if not above:
        return None
    head = above[-1]

    # For each open block, the start of the statement that is being read in it.
    statements, brackets, is_guarded = [""], 0, False
    number = first + text.count("\n", 0, head.end())
    for token in re.compile(r"\w+|[^ \t]").finditer(text, head.end()):
        word = token[0]
        number += word == "\n"
        brackets += (word == "(") - (word == ")")
        if word == "{":
            statements.append("")
        elif word == "}":
            statements.pop()
            if not statements:
                body = text[head.end() : token.start()]
                found = FunctionText(_declared(head[1], head[2]), body, is_guarded)
                return found if number >= line else None
            statements[-1] = ""
        elif word == ";" and not brackets:
            statements[-1] = ""
        elif word != "\n":
            statements[-1] = statements[-1] or word
            if number == line and statements[-1] and word != "(":
                is_guarded = any(each in ("if", "else", "switch") for each in statements)
    return None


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
