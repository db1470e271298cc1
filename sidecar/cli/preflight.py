"""Checks that what a configuration file names is there, before anything is started."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sidecar.daemon.hook import check_command
from sidecar.directed.targets import check_directed
from sidecar.execute.builds import inspect_builds
from sidecar.fleet.address import Address
from sidecar.launch.afl_command import AflCommand
from sidecar.launch.fuzzer import Launch, plan
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


@contextlib.contextmanager
def blaming(file: Path | None, key: str) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        if not file:
            raise
        raise SetupError(f"{file}, {key}: {error}") from error


def check_paths(settings: Settings, file: Path | None) -> None:
    with blaming(file, "builds"):
        inspect_builds(settings)
    with blaming(file, "trace, taint or aim"):
        check_directed(settings)
    with blaming(file, "broker"):
        if settings.broker:
            Address(settings.broker)
    with blaming(file, "on_new_bug"):
        check_command(settings)
    with blaming(file, "corpus"):
        for folder in settings.corpus:
            if not folder.is_dir():
                raise SetupError(
                    f"The corpus {folder} is not a folder. Give the one that libFuzzer writes to."
                )
    folder = Campaign.at(settings.record.parent).out if settings.record else Path("/")
    with blaming(file, "record"):
        if not folder.is_dir() and folder != Campaign.at(settings.out).out:
            raise SetupError(f"Cannot record into {folder}, which does not exist. Make it first.")


def check_fuzzers(settings: Settings, file: Path | None) -> None:
    with contextlib.chdir(settings.directory or "."):
        for name in settings.fuzzers:
            with blaming(file, f"fuzzers.{name}"):
                plan_named(name, settings)


def plan_named(name: str, settings: Settings) -> tuple[Launch, dict[str, str]]:
    """Returns the launch of one of [fuzzers], and the variables that lead its command.

    Call it in the campaign's directory. An afl-fuzz without -M or -S gets `-S name`.
    """
    words = settings.fuzzers[name]
    leading = list(itertools.takewhile(_ASSIGNMENT.match, words))
    variables = dict(word.split("=", 1) for word in leading)
    launch = plan(words[len(leading) :], settings.out, os.environ | variables)
    if os.path.basename(launch.words[0]) == "afl-fuzz":
        command = AflCommand.parse(launch.words)
        if not command.has("M") and not command.has("S") and name != "default":
            launch = replace(launch, words=command.setting("S", name).words())
    return launch.with_snapshots() if settings.snapshot else launch, variables
