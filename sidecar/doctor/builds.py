"""Looks into one build, starts it as the daemon would, and tries a few inputs on it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.bindings.symbolizer import Symbolizer
from sidecar.check.checker import NO_LEAK_CHECK, Checker
from sidecar.doctor.finding import Finding, blocker, fine, warning
from sidecar.execute import memcheck
from sidecar.execute.builds import inspect_build
from sidecar.execute.executor import Executors, Workspace
from sidecar.execute.forkserver import PROBES
from sidecar.model.build import Build, Driver, Style
from sidecar.model.crash import Frame
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.model.work import Input
from sidecar.plugins import engine_for
from sidecar.triage.explain import FORTIFIED, OWN_MALLOC

_STYLES = {
    Style.MAIN: "each input has a child of its own",
    Style.HARNESS: "a child calls LLVMFuzzerTestOneInput for many inputs",
    Style.LOOP: "a child's __AFL_LOOP takes many inputs",
}
_LIBCXX = " For C++, run `sidecar libcxx` and build with sidecar-c++."
_VALGRIND = " Install Valgrind, which tells the false reports from the true."


def examine_build(path: Path, target: Target, settings: Settings) -> list[Finding]:
    """Returns the findings for one build. `settings.out` is an empty folder to work in."""
    try:
        build = inspect_build(path, reuse=settings.reuse)
    except BuildError as error:
        return [blocker("build", error.cause, error.remedy)]
    names = "+".join(oracle.title for oracle in build.oracles) + " with traps" * build.traps
    names += f" with the {build.runtime} runtime" * bool(build.runtime)
    with contextlib.closing(Checker(build, target, settings, engine_for)) as checker:
        return [
            fine("build", f"{names}; {_STYLES[build.style]}."),
            *_trial(checker, settings.out),
            *_inspection(build, checker),
        ]


def _trial(checker: Checker, scratch: Path) -> Iterator[Finding]:
    with contextlib.closing(Executors(Workspace(scratch))) as executors:
        try:
            failure = _failure_on_every_probe(checker, executors)
            executor = executors.of(checker.engine)
            doubt = checker.prove((), executors.workspace).doubt
            leak_check = None if failure else executor.run_alone(b"\n", leaks=True, detailed=False)
        except BuildError as error:
            yield blocker("start", error.cause, error.remedy)
            return
    if failure:
        remedy = "Give the target's arguments after `--`. If they are right, run it by hand."
        if "uninitialized" in failure:
            remedy = "Build every library with MSan, the C++ library too."
        elif failure in ("timeout", "out-of-memory"):
            remedy = "Check the target's arguments, or raise --timeout or --memory."
        yield blocker("start", f"It starts, but fails on every input tried: {failure}.", remedy)
    elif doubt:
        cause, _, remedy = doubt.rpartition(". Check ")
        yield warning("input", f"{cause}.", f"Check {remedy}")
    elif not checker.recipe.randomize:
        yield warning(
            "start",
            "It starts only with address randomisation off, so checks run it that way.",
            "Use a newer compiler, or `setarch -R` when you run it by hand, or:",
            "sudo sysctl vm.mmap_rnd_bits=28",
        )
    else:
        yield fine("start", "It starts, and runs an input to its end.")
    if leak_check and NO_LEAK_CHECK in leak_check.reports:
        yield warning(
            "leaks",
            "LeakSanitizer cannot stop the process to look at it, so no leak is found.",
            "Run outside a debugger or tracer, and allow ptrace (--cap-add=SYS_PTRACE).",
        )


def _failure_on_every_probe(checker: Checker, executors: Executors) -> str | None:
    """Says in a few words how the last probe failed. Returns None if any ran to its end."""
    for data in PROBES:
        checked = checker.check([Input(data, "doctor")], executors, leaks=False, slice_ms=0)
        if checked.clean and not checked.stalls:
            return None
    if checked.stalls or not checked.crashes:
        return checked.stalls[0].kind if checked.stalls else "a crash"
    fault = checked.crashes[-1].fault
    return " in ".join(filter(None, (fault.report.kind, fault.signature.function)))


def _inspection(build: Build, checker: Checker) -> Iterator[Finding]:
    """Yields the findings on debug information, the harness and the libraries."""
    # A runtime that is linked in may bring line tables of its own, so sections prove little.
    has_lines = build.debug_info
    if address := build.harness or Elf(build.path).symbols.get("main"):
        with contextlib.closing(Symbolizer()) as symbolizer:
            entry = Frame(str(build.path), address)
            frame = (symbolizer.look_up(entry) or [entry])[-1]
        if frame.function and (build.harness or build.driver is Driver.OWN):
            has_lines = bool(frame.file)
    if has_lines:
        yield fine("debug-info", "It has debug information.")
    else:
        yield warning(
            "debug-info",
            "It has no debug information, so bugs lack files and lines.",
            "Build it with -g -fno-omit-frame-pointer, and do not strip it.",
        )

    if build.driver is not Driver.OWN and not build.harness:
        yield warning(
            "harness",
            "LLVMFuzzerTestOneInput has no symbol, so each input takes a child. That is slow.",
            "Do not strip it.",
        )
    if build.hides_overreads:
        yield warning(
            "harness",
            "It reads its input from AFL++'s 1 MiB buffer (__AFL_FUZZ_TESTCASE_BUF), where a read "
            "past the input's end goes unseen.",
            "Unless it does already, copy each input into a malloc of its exact size.",
        )
    if build.hides_heap:
        cause, _, remedy = OWN_MALLOC.partition(". ")
        yield warning("heap", f"{cause}.", remedy)

    if not (oracle := build.needs_instrumented_libraries):
        return
    if build.fortified:
        cause, _, remedy = FORTIFIED.partition(". ")
        yield warning("libraries", f"{cause}.", remedy)
    if names := checker.version.foreign_libraries:
        yield warning(
            "libraries",
            f"{oracle.title} cannot see what these libraries write, so it may report values that "
            f"are initialised: {', '.join(names)}.",
            f"Build them with {oracle.flags[0]}, or build the target without them."
            + _LIBCXX * any(name.startswith("libstdc++") for name in names)
            + _VALGRIND * (not memcheck.is_installed()),
        )
    else:
        yield fine("libraries", f"It loads no library that {oracle.title} cannot see into.")
