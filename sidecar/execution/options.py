"""The sanitizers' options: our defaults, under the user's values, under what we cannot do without.

The runtimes read their common options from several of the four variables, and the last one read
wins. So a default of ours goes into all four, or into none if the user set that key in any.
"""

import os
import re
from collections.abc import Mapping

VARIABLES = ("ASAN_OPTIONS", "MSAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS")

_OPTION = re.compile(r"""(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s:,]*))""")
_PATHS = ("suppressions", "include", "include_if_exists")

_COMMON_DEFAULTS = {"allocator_may_return_null": "1"}
# The default from clang 15 and gcc 13 on. So every compiler's build finds the same bugs.
_AFTER_RETURN = {"detect_stack_use_after_return": "1"}
_DEFAULTS = {"ASAN_OPTIONS": {"detect_odr_violation": "0", "print_legend": "0", **_AFTER_RETURN}}

_COMMON_FORCED = {
    "symbolize": "0",
    "abort_on_error": "0",
    "disable_coredump": "1",
    "color": "never",
    "log_path": "stderr",
    "log_exe_name": "0",
    "print_summary": "1",
    "strip_path_prefix": "",
    "stack_trace_format": "DEFAULT",
    "symbolize_vs_style": "0",
    "verbosity": "0",
    "leak_check_at_exit": "0",  # the shim makes that check, and only where it is asked for
    **{
        f"handle_{name}": "1" for name in ("segv", "sigbus", "abort", "sigill", "sigfpe", "sigtrap")
    },
}
_FORCED = {
    # The shim is loaded before gcc's libasan.
    "ASAN_OPTIONS": {"verify_asan_link_order": "0", "sleep_before_dying": "0"},
    # Going on after a report shows the memory error that may lie behind it.
    "UBSAN_OPTIONS": {"halt_on_error": "0", "print_stacktrace": "1", "report_error_type": "1"},
}


def parse(text: str) -> dict[str, str]:
    options = {match[1]: match[2] or match[3] or match[4] or "" for match in _OPTION.finditer(text)}
    # Checks run in a scratch directory.
    return options | {key: os.path.abspath(options[key]) for key in _PATHS if options.get(key)}


def _join(options: Mapping[str, str]) -> str:
    return ":".join(f"{key}={_quoted(value)}" for key, value in options.items())


def _quoted(value: str) -> str:
    if re.fullmatch(r"[^\s:,]+", value):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def suppression_files(user: Mapping[str, str]) -> list[str]:
    """Those of LSan and UBSan."""
    named = (parse(user.get(variable, "")) for variable in ("LSAN_OPTIONS", "UBSAN_OPTIONS"))
    return [file for options in named if (file := options.get("suppressions"))]


def _unwinding(*, leaks: bool, detailed: bool) -> dict[str, str]:
    if detailed:
        return {"malloc_context_size": "30", "fast_unwind_on_malloc": "0"}
    # With fewer than two frames for each allocation, LSan silently reports nothing.
    return {"malloc_context_size": "2" if leaks else "0", "fast_unwind_on_malloc": "1"}


def for_checks(user: Mapping[str, str], *, leaks: bool, detailed: bool) -> dict[str, str]:
    """The four variables for a forkserver, given the user's environment."""
    own = {variable: parse(user.get(variable, "")) for variable in VARIABLES}
    taken = {key for options in own.values() for key in options}
    common = {key: value for key, value in _COMMON_DEFAULTS.items() if key not in taken}
    forced = _COMMON_FORCED | _unwinding(leaks=leaks, detailed=detailed)
    if leaks and own["LSAN_OPTIONS"].get("suppressions"):  # a rule may name any caller
        forced["malloc_context_size"] = "30"
    if not leaks:
        forced["detect_leaks"] = "0"
    return {
        variable: _join(
            common
            | _DEFAULTS.get(variable, {})
            | own[variable]
            | forced
            | _FORCED.get(variable, {})
        )
        for variable in VARIABLES
    }


def for_replay(user: Mapping[str, str], sanitizers: tuple[str, ...]) -> dict[str, str]:
    """What a person sets to see the same fault without us."""
    replay = {}
    for sanitizer in sanitizers:
        variable = f"{sanitizer.upper()}_OPTIONS"
        options = {
            key: value
            for key, value in parse(user.get(variable, "")).items()
            if key not in _COMMON_FORCED and key != "halt_on_error"
        }
        if sanitizer == sanitizers[0]:
            options = _COMMON_DEFAULTS | {"handle_abort": "1", "handle_sigill": "1"} | options
        if sanitizer == "asan":
            options = _AFTER_RETURN | options
        if sanitizer == "ubsan":
            options["print_stacktrace"] = "1"
        replay[variable] = _join(options)
    return replay
