"""Turns one build's raw failures into symbolized reports."""

import functools
import re
import signal
from dataclasses import replace
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.model.build import Build
from sidecar.model.crash import EXCERPT_CONTEXT, Frame, Report, Stack
from sidecar.model.text import printable, printable_lines
from sidecar.model.work import Ending, Failure
from sidecar.triage import kinds, names
from sidecar.triage.parse import BAD_CALL, FRAME, frame_of, parse_reports
from sidecar.triage.source import source_lines
from sidecar.triage.symbolizer import Symbolizer

_ASSERTION = re.compile(r"Assertion .{1,500} failed")
_EXCEPTION = re.compile(r"terminate called after (throwing .{1,300})(?:\n +what\(\): +(.{1,300}))?")
_RAW_SUMMARY = re.compile(r"^(SUMMARY: \w+: \S+) \(.+\+0x[0-9a-f]+\).*$", re.MULTILINE)
_CHECK_BYTES = 96  # how far before an access ASan's check of it is looked for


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
        if any(report.sanitizer == "ubsan" for report in reports):
            reports = [report for report in reports if not self._is_demanglers_leak(report)]
        explained = any(report.stated_file is None for report in reports)
        if failure.ending is Ending.SIGNALLED and not explained:
            name = _signal_name(failure.signal)
            said = f"The program was killed by SIG{name}, and no stack was taken.\n"
            reports.append(Report(self._sanitizer, name, f"killed by SIG{name}", (), said))
        return reports

    def _is_demanglers_leak(self, report: Report) -> bool:
        """UBSan loses the names of the types that it prints. Two frames must be enough to tell."""
        if report.kind != kinds.LEAK or len(report.frames) < 2:
            return False
        allocator = names.short_name(self._resolve(report.frames[0])[-1].function or "")
        library = Path(report.frames[1].module).name
        return allocator.endswith("realloc") and library.startswith(("libstdc++.", "libc++abi."))

    def symbolize(self, report: Report, stderr: str = "") -> Report:
        raw = list(report.stacks)
        faulted = report.kind in ("SEGV", "BUS") and BAD_CALL not in report.text
        if faulted and report.sanitizer == "asan" and report.frames:
            raw[0] = Stack("", (self._check_of(report.frames[0]), *report.frames[1:]))
        stacks = tuple(Stack(stack.title, self._resolve_all(stack.frames)) for stack in raw)
        return self._refine(replace(report, stacks=stacks), stderr)

    def _check_of(self, access: Frame) -> Frame:
        """The address of ASan's check of a faulting access, where that tells its place better.

        A load in an inlined function is often fused with its use, and takes the caller's line or
        none. The check stands just before it, and keeps the true place.
        """
        frames = self._resolve(access)
        own = [frame for frame in frames if frame.own]
        if not own or not own[0].file or (own[0].line and not frames[0].own):
            return access
        for offset in range(access.offset - 1, max(access.offset - _CHECK_BYTES, 0), -4):
            check = Frame(access.module, offset)
            before = self._resolve(check)
            if before[0].own and before[0].line:
                deeper = len(before) > len(own) and all(map(_fits, own[::-1], before[::-1]))
                return check if deeper else access
        return access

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
        if report.kind == "ABRT" and any(map(_throws, report.frames)):
            thrown = _EXCEPTION.findall(stderr)
            summary = ": ".join(filter(None, thrown[-1])) if thrown else "uncaught exception"
            return replace(report, kind=kinds.EXCEPTION, summary=summary)
        if report.kind in ("ILL", "TRAP") and report.frames:
            number = self._trap_at(report.frames[0].module, report.frames[0].offset)
            if number is not None:
                kind = kinds.from_trap(number)
                return replace(report, sanitizer="ubsan", kind=kind, summary=f"{kind} (a trap)")
        return report

    def render(self, report: Report, file: str | None, line: int | None, stderr: str) -> Report:
        """Put symbols into the report's text, and add the source and the program's last words."""
        place = f" {file}:{line}" if line else ""
        text = _RAW_SUMMARY.sub(lambda raw: raw[1] + place if place else raw[0], report.text)
        parts = [self.render_stacks(text)]
        module = next((frame.module for frame in report.frames if frame.file == file), "")
        if line and (lines := source_lines(file, module)):
            numbers = range(
                max(line - EXCERPT_CONTEXT, 1), min(line + EXCERPT_CONTEXT, len(lines)) + 1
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
                if not frame.is_shim:
                    function = f" in {frame.function}" if frame.function else ""
                    lines.append(f"    #{number} {raw['pc']}{function} {frame.location}")
                    number += 1
        return "\n".join(lines)


def _fits(frame: Frame, other: Frame) -> bool:
    return frame.function == other.function and frame.line in (None, other.line)


def _throws(frame: Frame) -> bool:
    return (frame.function or "").endswith(("__cxa_throw", "__cxa_rethrow"))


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
