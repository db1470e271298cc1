"""Snapshots for the fuzzed binary: turns them on, and tells how they do or whether they would pay.

native/fuzzed is the other side.
"""

import contextlib
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.bindings.files import SNAPSHOT, installed_file
from sidecar.bindings.snapshot import SnapshotTally
from sidecar.launch.afl_command import AflCommand
from sidecar.launch.instances import Instance
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.snapshots import SnapshotUse
from sidecar.model.target import Target

VARIABLE = "SIDECAR_SNAPSHOT"

_PAYING_RATE = 200  # executions a second, below which the fork is a small part of a run
_OTHER_WAYS = re.compile("persistent|qemu|unicorn|frida|nyx|non_instrumented|no_fsrv")


def snapshot_variables(campaign: Campaign, environment: Mapping[str, str]) -> dict[str, str]:
    library = installed_file(SNAPSHOT)
    if re.search("[: ]", library):
        raise SetupError(
            f"{library} cannot be preloaded, as the loader splits the path at spaces and `:`. "
            "Install fuzz-sidecar in a folder without them, or leave out --snapshot."
        )
    theirs = re.findall("[^: ]+", environment.get("AFL_PRELOAD", ""))
    kept = [each for each in theirs if os.path.basename(each) != SNAPSHOT]
    return {"AFL_PRELOAD": ":".join([*kept, library]), VARIABLE: str(campaign.snapshots)}


def obstacle(command: AflCommand, program: str | None) -> str | None:
    """Says why the library must not be preloaded, or would do nothing. It tells the rest itself."""
    if flag := next(filter(command.has, "nQOUWXYA"), None):
        return f"with -{flag}, the program has no forkserver of its own"
    with contextlib.suppress(OSError, ValueError):  # a script, which may start anything
        elf = Elf(Path(program or ""))
        if not elf.is_dynamic or not elf.is_native:
            return "it is static, or for another processor, and so cannot load the engine"
        if any(name.startswith(("libasan.", "libclang_rt.asan")) for name in elf.libraries):
            return "ASan's shared runtime may refuse to start behind the engine"
    return None


def falls_back(name: str, reason: str) -> str:
    return f"{name} forks for each input, without snapshots: {reason}."


def use_of(campaign: Campaign, instance: Instance) -> SnapshotUse | None:
    """Returns how the instance does with snapshots, or None if its last start was without them."""
    file = campaign.snapshots / instance.path.name
    with contextlib.suppress(OSError, ValueError):
        if file.stat().st_mtime_ns >= instance.started_ns:
            return SnapshotTally.from_buffer_copy(file.read_bytes()).use()
    return None


def would_pay(instance: Instance, target: Target | None, rate: float) -> bool:
    """Tells whether an instance without snapshots would be much faster with them."""
    mode = instance.stats.get("target_mode")
    if platform.machine() != "x86_64" or rate < _PAYING_RATE or not mode:
        return False
    command, program = instance.command(), target.plain if target else None
    return bool(command and not _OTHER_WAYS.search(mode) and not obstacle(command, program))
