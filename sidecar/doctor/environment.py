"""What becomes of the user's *SAN_OPTIONS."""

from collections.abc import Mapping

from sidecar.doctor.finding import Finding, fine
from sidecar.execute import options

Options = dict[str, dict[str, str]]  # by variable, then by key


def merged_options(user: Mapping[str, str]) -> Options:
    """Returns the options of an input's first run, on a build that looks for leaks."""
    variables = options.for_checks(user, leaks=True, detailed=False)
    return {variable: options.parse(text) for variable, text in variables.items()}


def judge_options(user: Mapping[str, str]) -> list[Finding]:
    """Lists the user's options that are kept, and those that are overruled."""
    findings = []
    for variable, merged in merged_options(user).items():
        own = options.parse(user.get(variable, ""))
        if kept := [f"{key}={value}" for key, value in own.items() if merged[key] == value]:
            findings.append(fine("options", f"Kept from your {variable}: {', '.join(kept)}."))
        # No warning, since afl-fuzz itself asks for abort_on_error=1.
        if lost := [f"{key}={value}" for key, value in own.items() if merged[key] != value]:
            findings.append(fine("options", f"Overruled in your {variable}: {', '.join(lost)}."))
    return findings
