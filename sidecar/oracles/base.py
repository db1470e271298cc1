"""What there is to say about a sanitizer."""

import re
from collections.abc import Callable, Collection, Mapping

LEAK = "memory-leak"


class Oracle:
    """Describes one sanitizer: how to detect it, its options, and how to read its reports."""

    name: str  # in JSON and in the output tree; NAME_OPTIONS holds its options
    title: str  # for people
    tool: str  # as its reports call it
    rank: int  # where several show a bug, the lowest explains it

    # Builds
    flags: tuple[str, ...] = ()  # for sidecar-cc, if SIDECAR_BUILD may name it
    is_usual = False  # `sidecar build` makes one unasked
    oss_fuzz_name = "none"  # SANITIZER, to a build.sh
    combines = False  # with another sanitizer in one build
    includes: tuple[str, ...] = ()  # the sanitizers that come with it
    finds_leaks = False
    finds_overflows = False
    needs_instrumented_libraries = False
    reports_late = False  # where a bad value is used, so its report seldom explains another's
    check_calls = ""  # a pattern for the functions in which it makes its checks

    # Options
    defaults: Mapping[str, str] = {}  # under the user's
    forced: Mapping[str, str] = {}  # over the user's
    replay_defaults: Mapping[str, str] = {}  # likewise, for a person who runs the build by hand
    replay_forced: Mapping[str, str] = {}
    rule_names: Mapping[str, str] | None = None  # by kind, if triage applies its suppression file

    # Reports
    headline = ""  # a pattern with the group `words`, if not all begin as `==1==ERROR: tool: words`
    breakpoint = ""  # for gdb, if a report does not end the program
    severity = "medium", "the sanitizer stopped the program"  # where the kind tells no more

    @property
    def variable(self) -> str:
        return f"{self.name.upper()}_OPTIONS"

    def is_in(self, symbols: Mapping[str, int], calls: Callable[[Collection[int]], bool]) -> bool:
        """Tells whether a binary has it. `calls` tells whether its code calls any such address."""
        return f"__{self.name}_init" in symbols

    def read(self, headline: re.Match[str], text: str, kind: str | None) -> list[dict[str, object]]:
        """Finds the faults in one report, whose summary line names `kind`.

        Each is given as the fields of model.crash.Report that differ from the usual reading.
        """
        return [{}] if headline["level"] == "ERROR" else []


class _NoSanitizer(Oracle):
    name, title, tool, rank = "none", "no sanitizer", "", 1000
    severity = "medium", "the program stops, and no sanitizer says why"


NO_SANITIZER = _NoSanitizer()
