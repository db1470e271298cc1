"""Doubts about a report, for the person who will read it."""

import re
from collections.abc import Iterator, Sequence

from sidecar.model.crash import Report, Signature
from sidecar.triage import kinds

_CXX_LIBRARY = re.compile(r"lib(stdc\+\+|c\+\+|c\+\+abi|unwind)\.so")


def notes_on(report: Report, signature: Signature, libraries: Sequence[str]) -> Iterator[str]:
    """`libraries` are those whose writes MSan may not see."""
    if report.kind == kinds.UNINITIALISED and (suspects := _suspects(report, libraries)):
        yield (
            f"MSan cannot see the writes of {', '.join(suspects)}. If the value came from there, "
            "this report is false; build every library with MSan to be sure."
        )
    if report.summary.endswith("(a trap)") and signature.file and not signature.line:
        yield (
            "Several checks share this trap, so it has no line. Build with -O0, or with "
            "UBSan's runtime in place of traps, to tell them apart."
        )


def note_on_earlier(report: Report, signature: Signature) -> str:
    """For each later report of the same run. UBSan goes on, so one cause may leave a trail."""
    line = f", line {signature.line}" if signature.line else ""
    place = f" in {signature.function}{line}" if signature.function else ""
    return f"The same run first shows {report.kind}{place}. That may be the cause; fix it first."


def _suspects(report: Report, libraries: Sequence[str]) -> list[str]:
    """libFuzzer brings the C++ library into programs that are C alone."""
    files = [frame.file or "" for stack in report.stacks for frame in stack.frames if frame.own]
    is_c = files and all(file.endswith((".c", ".h")) for file in files)
    has_c = any(file.endswith(".c") for file in files)
    return [name for name in libraries if not (is_c and has_c and _CXX_LIBRARY.match(name))]
