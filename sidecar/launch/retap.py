"""Makes the commands that start a tapped afl-fuzz like a running one, which cannot be tapped."""

import itertools
import os
import shutil
import sys
import sysconfig
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sidecar.launch.afl_command import AflCommand
from sidecar.launch.instances import Instance
from sidecar.model.target import Target


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class TappedCommands:
    directory: Path
    add: Command | None  # a secondary beside the instance
    resume: Command  # the instance itself, once it has been stopped


def tapped_commands(
    instance: Instance, builds: Sequence[str], names: Collection[str], known: Target | None
) -> TappedCommands | None:
    original = instance.command()
    if not original:
        return None
    # The builds are the daemon's, and the instance's own time limit is not the new one's.
    command = original.without("wVE").setting("o", str(instance.path.parent))
    run = [*_own_command(), "run", *(word for build in builds for word in ("-w", build)), "--"]
    numbered = (f"tapped{number}" for number in itertools.count(1))
    secondary = _secondary(command, instance, next(name for name in numbered if name not in names))
    environment = {
        name: value
        for name, value in instance.environment().items()
        if not name.startswith("AFL_CUSTOM_INFO_")  # afl-fuzz sets these itself
    }
    # AFL_TMPDIR holds one fuzzer's input file.
    shareable = {name: value for name, value in environment.items() if name != "AFL_TMPDIR"}
    return TappedCommands(
        directory=instance.directory(original, known),
        add=Command([*run, *secondary.words()], shareable) if secondary else None,
        resume=Command([*run, *command.setting("i", "-").words()], environment),
    )


def _own_command() -> list[str]:
    """Returns the words that call this installation from any directory."""
    script = os.path.join(sysconfig.get_path("scripts"), "sidecar")
    on_path = shutil.which("sidecar")
    if not os.path.isfile(script):
        return [sys.executable, "-P", "-m", "sidecar"]
    is_ours = on_path and os.path.isabs(on_path) and os.path.samefile(on_path, script)
    return ["sidecar" if is_ours else script]


def _secondary(command: AflCommand, instance: Instance, name: str) -> AflCommand | None:
    command = command.without("MFbsL").setting("S", name).setting("i", str(instance.path / "queue"))
    if not (file := command.value("f")):
        return command
    # Two fuzzers cannot share one input file.
    own = str(Path(file).with_name(f"{name}.{Path(file).name}"))
    target = (command.target[0], *(word.replace(file, own) for word in command.target[1:]))
    told = target != command.target or any("@@" in word for word in target)
    return replace(command.setting("f", own), target=target) if told else None
