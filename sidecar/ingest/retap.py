"""A running afl-fuzz cannot be tapped. These are the commands that start a tapped one like it."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.ingest.afl_command import AflCommand
from sidecar.ingest.instances import Instance


@dataclass(frozen=True)
class TappedCommands:
    directory: Path
    environment: dict[str, str]
    add: list[str] | None  # a secondary beside the instance
    resume: list[str]  # the instance itself, once it has been stopped


def tapped_commands(
    instance: Instance, builds: Sequence[str], names: Collection[str]
) -> TappedCommands | None:
    command = instance.command()
    if not command:
        return None
    # The builds are the daemon's, and the instance's own time limit is not the new one's.
    command = command.without("wVE").setting("o", str(instance.path.parent))
    run = ["sidecar", "run", *(word for build in builds for word in ("-w", build)), "--"]
    numbered = (f"tapped{number}" for number in itertools.count(1))
    secondary = _secondary(command, instance, next(name for name in numbered if name not in names))
    return TappedCommands(
        directory=instance.directory(instance.command() or command),
        environment={
            name: value
            for name, value in instance.environment().items()
            if not name.startswith("AFL_CUSTOM_INFO_")  # afl-fuzz sets these itself
        },
        add=[*run, *secondary.words()] if secondary else None,
        resume=[*run, *command.setting("i", "-").words()],
    )


def _secondary(command: AflCommand, instance: Instance, name: str) -> AflCommand | None:
    command = command.without("MFbsL").setting("S", name).setting("i", str(instance.path / "queue"))
    if not (file := command.value("f")):
        return command
    # Two fuzzers cannot share one input file.
    own = str(Path(file).with_name(f"{name}.{Path(file).name}"))
    target = (command.target[0], *(word.replace(file, own) for word in command.target[1:]))
    told = target != command.target or any("@@" in word for word in target)
    return replace(command.setting("f", own), target=target) if told else None
