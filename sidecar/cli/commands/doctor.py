"""sidecar doctor"""

import os
import shutil
import tempfile
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from sidecar.cli.options import WithTargetArguments, builds_option, json_option, limit_options
from sidecar.cli.settings import settings_from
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
@json_option
def doctor(as_json: bool, **flags: Any) -> int:
    """Check this host and each build, and say what to put right.

    Exits with 1 if something would keep a campaign from working. Changes no setting. Each build is
    run on a few small inputs, with ARGS as its arguments and @@ for the input file.
    """
    builds = _examine_builds(flags) if flags["builds"] else {}
    host, environment = judge_host(read_host()), judge_options(os.environ)
    options = merged_options(os.environ)
    levels = Counter(each.level for part in (host, environment, *builds.values()) for each in part)
    if as_json:
        print_json(
            {
                "ok": not levels[Level.BLOCKER],
                "host": [asdict(each) for each in (*host, *environment)],
                "builds": [
                    {"path": str(path), "findings": [asdict(each) for each in findings]}
                    for path, findings in builds.items()
                ],
                "options": options,
            }
        )
    else:
        screen = console()
        _print_section(screen, "Host", host)
        for path, findings in builds.items():
            _print_section(screen, shown(path), findings)
        _print_section(screen, "Sanitizer options for checks", environment, options)
        _print_wrapped(screen, _verdict(levels, has_builds=bool(builds)), "", "bold")
    return int(bool(levels[Level.BLOCKER]))


def _examine_builds(flags: dict[str, Any]) -> dict[Path, list[Finding]]:
    with tempfile.TemporaryDirectory(prefix="sidecar-") as folder:
        settings = settings_from({**flags, "out": folder})
        target = target_from(settings.args or (), Path.cwd())
        return {
            path: examine_build(path, target, settings) for path in dict.fromkeys(settings.builds)
        }


def _verdict(levels: Mapping[Level, int], *, has_builds: bool) -> str:
    blockers, warnings = levels[Level.BLOCKER], levels[Level.WARNING]
    verdict = counted(blockers, "blocker") if blockers else "Nothing blocks a campaign"
    verdict += f"; {counted(warnings, 'warning')}." if warnings else "."
    return verdict if has_builds else f"{verdict} To check a build too, name it with -w."


def _print_section(
    screen: Console, title: str, findings: Sequence[Finding], options: Options | None = None
) -> None:
    screen.print(plain(title, "bold"), soft_wrap=True)
    for finding in findings:
        label = plain(f"  {finding.level}".ljust(len(_MARGIN)), _STYLES[finding.level])
        first, *rest = _wrapped(finding.message, _MARGIN)
        screen.print(label + plain(first.lstrip()), *rest, sep="\n", soft_wrap=True)
        if finding.remedy:
            _print_wrapped(screen, f"Remedy: {finding.remedy}", _MARGIN)
        if finding.command:
            screen.print(plain(f"{_MARGIN}  {finding.command}", "cyan"), soft_wrap=True)
    if options:
        _print_options(screen, options)
    screen.print()


def _print_options(screen: Console, options: Options) -> None:
    words = {name: [f"{k}={v}" for k, v in each.items()] for name, each in options.items()}
    first, *others = words.values()
    common = [word for word in first if all(word in other for other in others)]
    own = {name: [word for word in each if word not in common] for name, each in words.items()}
    for name, listed in {"In every variable": common, **own}.items():
        if listed:
            screen.print(f"  {name}")
            _print_wrapped(screen, " ".join(listed), "    ", "dim")


def _print_wrapped(screen: Console, text: str, margin: str, style: str = "") -> None:
    screen.print(*_wrapped(text, margin), sep="\n", style=style, soft_wrap=True)


def _wrapped(text: str, margin: str) -> list[str]:
    """Also into a pipe, as this gets pasted into bug reports. A path is never broken."""
    return textwrap.wrap(
        printable(text),
        min(shutil.get_terminal_size().columns, 80),
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )
