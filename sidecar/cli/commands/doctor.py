"""Prints what the doctor finds on this host and in each build."""

import os
import shutil
import textwrap
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from rich.console import RenderableType

from sidecar.cli.options import WithTargetArguments, builds_option, json_option, limit_options
from sidecar.cli.settings import scratch_settings
from sidecar.cli.terminal import console, plain, print_json, shown
from sidecar.doctor.builds import examine_build
from sidecar.doctor.environment import Options, judge_options, merged_options
from sidecar.doctor.facts import read_host
from sidecar.doctor.finding import Finding, Level
from sidecar.doctor.host import judge_host
from sidecar.launch.target import target_from
from sidecar.model.text import counted, printable

_STYLES = {Level.OK: "green", Level.WARNING: "yellow", Level.BLOCKER: "bold red"}
_MARGIN = " " * 11


@click.command(cls=WithTargetArguments)
@builds_option
@limit_options
@click.option("-v", "--verbose", is_flag=True, help="Print the sanitizers' options too.")
@json_option
def doctor(verbose: bool, as_json: bool, **flags: Any) -> int:
    """Check this host and each build, and say what to put right.

    Exits with 1 if something would keep a campaign from working. Changes no setting. Each build is
    run on a few small inputs, with ARGS as its arguments and @@ for the input file.
    """
    builds = {}
    if flags["builds"]:
        with scratch_settings(flags) as settings:
            target = target_from(settings.args or (), Path.cwd())
            for path in dict.fromkeys(settings.builds):
                builds[path] = examine_build(path, target, settings)
    host, environment = judge_host(read_host()), judge_options(os.environ)
    options = merged_options(os.environ)
    levels = Counter(each.level for part in (host, environment, *builds.values()) for each in part)
    blockers, warnings = levels[Level.BLOCKER], levels[Level.WARNING]
    if as_json:
        general = [asdict(each) for each in (*host, *environment)]
        by_build = [
            {"path": str(path), "findings": [asdict(each) for each in findings]}
            for path, findings in builds.items()
        ]
        print_json({"ok": not blockers, "host": general, "builds": by_build, "options": options})
    else:
        _print_section("Host", host)
        for path, findings in builds.items():
            _print_section(shown(path), findings)
        if verbose or environment:
            _print_section(
                "Sanitizer options for checks", environment, options if verbose else None
            )
        verdict = counted(blockers, "blocker") if blockers else "Nothing blocks a campaign"
        verdict += f"; {counted(warnings, 'warning')}." if warnings else "."
        if not builds:
            verdict += " To check a build too, name it with -w."
        _print(*_wrapped(verdict, ""), style="bold")
    return int(bool(blockers))


def _print_section(title: str, findings: list[Finding], options: Options | None = None) -> None:
    _print(plain(title, "bold"))
    for finding in findings:
        label = plain(f"  {finding.level}".ljust(len(_MARGIN)), _STYLES[finding.level])
        first, *rest = _wrapped(finding.message, _MARGIN)
        _print(label + plain(first.lstrip()), *rest)
        if finding.remedy:
            _print(*_wrapped(f"Remedy: {finding.remedy}", _MARGIN))
        if finding.command:
            _print(plain(f"{_MARGIN}  {finding.command}", "cyan"))
    if options:
        words = {name: [f"{k}={v}" for k, v in each.items()] for name, each in options.items()}
        leading, *others = words.values()
        common = [word for word in leading if all(word in other for other in others)]
        own = {name: [word for word in each if word not in common] for name, each in words.items()}
        for name, listed in {"In every variable": common, **own}.items():
            if listed:
                console().print(f"  {name}")
                _print(*_wrapped(" ".join(listed), "    "), style="dim")
    _print()


def _print(*lines: RenderableType, style: str | None = None) -> None:
    console().print(*lines, sep="\n", style=style, soft_wrap=True)


def _wrapped(text: str, margin: str) -> list[str]:
    """Wraps text, even for a pipe, as it gets pasted into bug reports. Never breaks a path."""
    return textwrap.wrap(
        printable(text),
        min(shutil.get_terminal_size().columns, 80),
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )
