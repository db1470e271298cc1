"""Builds an stb library with fixes that are switched at run time, and runs inputs on it.

`stb_fixes/PROGRAM.toml` has the hash of Debian's header, and then a table for each cause:

    [name]
    what = "One line on the cause."
    "function:120" = "if (FIX(count > 256)) count = 256;"
    "function:130" = { replace = "a + b", by = "FIX(a > 9) ? 9 : OLD" }

A text goes before the line with that number. A `replace` changes a part of the line, which `OLD`
stands for. `FIX(condition)` is true where the condition holds and the fix is on. The header's own
lines keep their numbers, so reports compare with those of a campaign.
"""

import contextlib
import hashlib
import os
import re
import subprocess
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.targets import HERE, Library, programs
from sidecar.bindings.symbolizer import Symbolizer
from sidecar.model.crash import Frame
from sidecar.model.errors import SetupError
from sidecar.triage import kinds
from sidecar.triage.parse import parse_reports

PROGRAMS = ("stb_image", "stb_truetype", "stb_vorbis")

_FIXES, _HEADERS = HERE / "stb_fixes", Path("/usr/include/stb")
_INSERTED = "inserted"  # the file that our lines claim to be in
_TIMEOUT_SECONDS = 20
_OPTIONS = "symbolize=0:allocator_may_return_null=1:handle_abort=1:handle_sigill=1"
_VARIABLES = {
    "ASAN_OPTIONS": _OPTIONS,
    "MSAN_OPTIONS": f"{_OPTIONS}:halt_on_error=1",
    "UBSAN_OPTIONS": "symbolize=0:print_stacktrace=1:report_error_type=1",
}
# A mode is a build and its variables. MSan's later ones are for reports that depend on the heap.
MODES = {
    "asan": ("asan", {}),
    "msan": ("origins", {}),
    "msan-unset": ("origins", {"AFTER_INPUT": "unset"}),
    "msan-zeros": ("origins", {"AFTER_INPUT": "zeros"}),
    "msan-on": ("origins", {"AFTER_INPUT": "unset", "MSAN_OPTIONS": f"{_OPTIONS}:halt_on_error=0"}),
}


@dataclass(frozen=True)
class Seen:
    """A report, as its kind and the lines of its stack in the library and the harness."""

    kind: str
    lines: tuple[tuple[str, int], ...]  # a file's base name, and a line or 0

    @classmethod
    def of(cls, kind: str, places: Iterable[tuple[str, int]]) -> "Seen":
        if kind == kinds.STACK_OVERFLOW:  # the stack may run out anywhere in the cycle
            return cls(kind, ())
        named = ((Path(file).name, line) for file, line in places)
        return cls(kind, tuple(place for place in named if place[0].startswith("stb")))

    def shared_lines(self, other: "Seen") -> int:
        """Returns how many lines the stacks share from the top, or 0 for kinds of two families."""
        if kinds.family(self.kind) != kinds.family(other.kind):
            return 0
        pairs = list(zip(self.lines, other.lines, strict=False))
        return next((n for n, (a, b) in enumerate(pairs) if a != b or not a[1]), len(pairs))


@dataclass(frozen=True)
class Run:
    reports: tuple[Seen, ...]
    acting: tuple[str, ...]  # the causes whose fix acted or would have, the earliest first
    timed_out: bool = False


def _fixed_header(header: Path, causes: dict[str, dict[str, Any]]) -> str:
    original = header.read_text().split("\n")
    lines, inserted = list(original), [""] * len(original)
    for cause, edits in causes.items():
        for place, edit in edits.items():
            if place == "what":
                continue
            function, _, number = place.partition(":")
            at, switch = int(number) - 1, f'FIX("{cause}", '
            heads = (line for line in original[at::-1] if re.match(r"\w.*\(", line))
            is_text = isinstance(edit, str)
            if f"{function}(" not in next(heads) or not (is_text or edit["replace"] in lines[at]):
                raise SetupError(f"The fix {cause} does not fit {place} in {header}. Correct it.")
            if is_text:
                inserted[at] += edit.replace("FIX(", switch) + "\n"
            else:
                new = edit["by"].replace("FIX(", switch).replace("OLD", f"({edit['replace']})")
                lines[at] = lines[at].replace(edit["replace"], f"({new})", 1)
    text = '#include "fixes.h"\n#line 1\n'
    for number, (ours, line) in enumerate(zip(inserted, lines, strict=True), 1):
        if ours:
            text += f'#line 1 "{_INSERTED}"\n{ours}#line {number} "{header.name}"\n'
        text += line + "\n"
    return text


class FixedProgram(contextlib.AbstractContextManager["FixedProgram"]):
    """One program's ASan+UBSan and MSan builds with all its fixes."""

    def __init__(self, work: Path, name: str) -> None:
        header, fixes = _HEADERS / f"{name}.h", _FIXES / f"{name}.toml"
        causes = tomllib.loads(fixes.read_text())
        if not header.exists():
            raise SetupError(f"{header} is missing. Run scripts/benchmark.")
        if hashlib.sha256(header.read_bytes()).hexdigest() != causes.pop("sha256"):
            raise SetupError(
                f"{header} is not the version that {fixes} was written for. "
                "Use Debian 12's libstb-dev, 0.0~git20220908.8b5f1f3+ds-1."
            )
        self.causes: dict[str, str] = {cause: edits["what"] for cause, edits in causes.items()}

        library, text = programs(work)[name], _fixed_header(header, causes)
        assert isinstance(library, Library)
        ours = text + (_FIXES / "main.c").read_text() + (_FIXES / "fixes.h").read_text()
        folder = work / f"{name}.fixed" / hashlib.sha256(ours.encode()).hexdigest()[:12]
        (folder / "stb").mkdir(parents=True, exist_ok=True)
        (folder / "stb" / header.name).write_text(text)
        words = ("-DHARNESS", "-fsanitize-recover=memory", f"-I{folder}", f"-I{_FIXES}")
        sources = (*words, _FIXES / "main.c", *library.sources)
        fixed = replace(library, work=folder, sources=sources, harness=False)
        self._builds = {kind: fixed.build(kind) for kind in ("asan", "origins")}
        self._symbolizer = Symbolizer()
        self._frames: dict[Frame, list[Frame]] = {}

    def __exit__(self, *_: object) -> None:
        self._symbolizer.close()

    def run(self, mode: str, file: Path, fixes: Collection[str]) -> Run:
        """Runs a file with these fixes on."""
        kind, more = MODES[mode]
        variables = _VARIABLES | more | {"FIXES": f",{','.join(fixes)},"}
        try:
            done = subprocess.run(
                [self._builds[kind], file],
                env={"PATH": os.environ["PATH"]} | variables,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Run((), (), timed_out=True)
        text, reports = done.stderr.decode(errors="replace"), []
        for report in parse_reports(text, mode.partition("-")[0]):
            frames = [frame for address in report.frames for frame in self._look_up(address)]
            places = [(frame.file, frame.line or 0) for frame in frames if frame.file]
            if report.stated_file and places:
                places[0] = report.stated_file, report.stated_line or 0
            in_fix = places and Path(places[0][0]).name in (_INSERTED, "main.c")
            if not in_fix or report.kind == kinds.STACK_OVERFLOW:
                reports.append(Seen.of(report.kind, places))
        return Run(tuple(dict.fromkeys(reports)), tuple(re.findall(r"would act: (.+)", text)))

    def _look_up(self, address: Frame) -> list[Frame]:
        if address not in self._frames:
            self._frames[address] = self._symbolizer.look_up(address) or []
        return self._frames[address]
