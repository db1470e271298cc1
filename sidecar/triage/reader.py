"""Turns one build's raw failures into symbolized reports."""

import functools
import re
import signal
from dataclasses import replace
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.model.build import Build
from sidecar.model.crash import Frame, Report, Stack
from sidecar.model.text import printable, printable_lines
from sidecar.model.work import Ending, Failure
from sidecar.triage import kinds, names
from sidecar.triage.parse import FRAME, frame_of, parse_reports
from sidecar.triage.source import source_lines
from sidecar.triage.symbolizer import Symbolizer

_ASSERTION = re.compile(r"Assertion .{1,500} failed")
_CONTEXT_LINES = 3


class ReportReader:
    """Safe for several threads."""

    def __init__(self, build: Build) -> None:
        self._sanitizer = build.sanitizers[0]
        self._symbolizer = Symbolizer()
        self._resolve = functools.lru_cache(maxsize=1 << 15)(self._resolve)  # type: ignore[method-assign]
        self._intercepted = functools.cache(_intercepted)
        self._trap_at = functools.lru_cache(maxsize=1 << 12)(_trap_at)

    def close(self) -> None:
        self._symbolizer.close()

    def raw_reports(self, failure: Failure) -> list[Report]:
        """A death by signal is a report even if nothing was printed. An exit status never is."""
        reports = parse_reports(failure.reports, self._sanitizer)
        explained = any(report.stated_file is None for report in reports)
        if failure.ending is Ending.SIGNALLED and not explained:
            name = _signal_name(failure.signal)
            said = f"The program was killed by SIG{name}, and no stack was taken.\n"
            reports.append(Report(self._sanitizer, name, f"killed by SIG{name}", (), said))
        return reports

    def symbolize(self, report: Report, stderr: str = "") -> Report:
        stacks = tuple(
            Stack(stack.title, self._resolve_all(stack.frames)) for stack in report.stacks
        )
        return self._refine(replace(report, stacks=stacks), stderr)

    def _resolve_all(self, raw: tuple[Frame, ...]) -> tuple[Frame, ...]:
        frames = [frame for address in raw for frame in self._resolve(address)]
        # A runtime's helpers have names like anyone's, but they stand above its entry point.
        for index, frame in enumerate(frames):
            if frame.file and frame.own:
                break
            if not frame.own and frame.module == frames[0].module and index < 4:
                top = frames[:index]
                if frame.function and not re.match("_start|fuzzer::|std::", frame.function):
                    frames[:index] = [replace(above, own=False) for above in top]
        return tuple(frames)

    def _resolve(self, raw: Frame) -> tuple[Frame, ...]:
        frames = self._symbolizer.look_up(raw)
        intercepted = self._intercepted(raw.module)
        return tuple(replace(frame, own=names.is_own(frame, intercepted)) for frame in frames)

    def _refine(self, report: Report, stderr: str) -> Report:
        """Tell more of a plain signal where the stack allows."""
        if report.kind == "ABRT" and any("__assert" in (f.function or "") for f in report.frames):
            said = _ASSERTION.findall(stderr)
            return replace(report, kind=kinds.ASSERTION, summary=said[-1] if said else "assertion")
        if report.kind in ("ILL", "TRAP") and report.frames:
            number = self._trap_at(report.frames[0].module, report.frames[0].offset)
            if number is not None:
                kind = kinds.from_trap(number)
                return replace(report, sanitizer="ubsan", kind=kind, summary=f"{kind} (a trap)")
        return report

    def render(self, report: Report, file: str | None, line: int | None, stderr: str) -> Report:
        """Put symbols into the report's text, and add the source and the program's last words."""
        parts = [self.render_stacks(report.text)]
        module = next((frame.module for frame in report.frames if frame.file == file), "")
        if line and (lines := source_lines(file, module)):
            numbers = range(
                max(line - _CONTEXT_LINES, 1), min(line + _CONTEXT_LINES, len(lines)) + 1
            )
            shown = (f"{'>' if n == line else ' '} {n:5} | {lines[n - 1][:300]}" for n in numbers)
            parts.append("\n".join((f"{file}:", *shown)))
        if last_words := stderr.strip().splitlines()[-10:]:
            quoted = (f"  | {printable(words[:300])}" for words in last_words)
            parts.append("\n".join(("The program's last output on standard error:", *quoted)))
        return replace(
            report,
            text=printable_lines("\n\n".join(part.rstrip() for part in parts) + "\n"),
            summary=printable(report.summary[:500]),
        )

    def render_stacks(self, text: str) -> str:
        lines: list[str] = []
        number = 0
        for line in text.split("\n"):
            raw = FRAME.fullmatch(line)
            if not raw:
                lines.append(line)
                continue
            number = number if raw["number"] != "0" else 0
            for frame in self._resolve(frame_of(raw)):
                if "libsidecar-shim" not in frame.module:
                    function = f" in {frame.function}" if frame.function else ""
                    lines.append(f"    #{number} {raw['pc']}{function} {frame.location}")
                    number += 1
        return "\n".join(lines)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name.removeprefix("SIG")
    except ValueError:
        return f"signal-{number}"


def _intercepted(module: str) -> frozenset[str]:
    try:
        symbols = Elf(Path(module)).symbols
    except (OSError, ValueError):
        return frozenset()
    prefix = "__interceptor_"
    return frozenset(name.removeprefix(prefix) for name in symbols if name.startswith(prefix))


def _trap_at(module: str, offset: int) -> int | None:
    try:
        return Elf(Path(module)).ubsan_trap_at(offset)
    except (OSError, ValueError):
        return None
