"""Runs one input on a plain build under Valgrind's Memcheck, which sees into every library."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from sidecar.execute.executor import Workspace
from sidecar.execute.libraries import loaded_libraries
from sidecar.execute.recipe import Recipe
from sidecar.execute.scratch import Places, make_places, remove
from sidecar.model.crash import Frame, Stack
from sidecar.model.errors import Cancelled
from sidecar.model.target import LIBRARY_PATH

_SLOWDOWN = 30
_FLAGS = (
    *("--command-line-only=yes", "--track-origins=yes", "--leak-check=no", "--num-callers=24"),
    *("--vgdb=no", "--child-silent-after-fork=yes", "--xml=yes"),
    *("-v", "-v"),  # for where each module is loaded
)
_KINDS = ("Uninit", "SyscallParam", "InvalidRead")  # MSan calls all of them uninitialised
_LOADED = re.compile(r"Reading syms from (.+)\n.*svma (0x\w+), avma (0x\w+)")


def is_installed() -> bool:
    return shutil.which("valgrind") is not None


def run(recipe: Recipe, data: bytes, workspace: Workspace) -> tuple[list[list[Stack]], bool]:
    """Returns each error's stacks, without symbols, and whether the program ran to its end."""
    places = make_places(workspace.scratch, recipe.target)
    try:
        places.input.write_bytes(data)
        # Valgrind 3.19 gives up on clang's DWARF 5, so it gets copies without any.
        (bare := places.root / "bare").mkdir()
        own = [recipe.build.path, *(each.path for each in loaded_libraries(recipe) if each.is_own)]
        originals = {os.path.realpath(bare / path.name): str(path) for path in own}
        for copy, original in originals.items():
            subprocess.run(["objcopy", "--strip-debug", original, copy], capture_output=True)
        _run_to_end(recipe, places, bare, workspace)
        return _errors(places.logs, originals)
    except (FileNotFoundError, ElementTree.ParseError):
        return [], False
    finally:
        remove(places.root)


def _run_to_end(recipe: Recipe, places: Places, bare: Path, workspace: Workspace) -> None:
    variables = recipe.variables
    paths = ":".join(filter(None, (str(bare), variables.get(LIBRARY_PATH))))
    logs = str(places.logs).replace("%", "%%")
    words = [shutil.which("valgrind") or "", *_FLAGS, f"--xml-file={logs}/xml"]
    words += (f"--log-file={logs}/log", str(bare / recipe.build.path.name))
    with places.input.open("rb") as stdin:
        process = subprocess.Popen(
            [*words, *recipe.command(places)[1:]],
            cwd=places.directory,
            env=variables | {LIBRARY_PATH: paths},
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
    with contextlib.ExitStack() as stack:
        stack.callback(process.wait)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        stack.callback(os.close, ended := os.pidfd_open(process.pid))
        waits = select.poll()
        for fd in (ended, *(each.fd for each in [workspace.cancel] if each)):
            waits.register(fd, select.POLLIN)
        limit_ms = recipe.settings.startup_timeout + _SLOWDOWN * recipe.settings.timeout
        if any(fd != ended for fd, _ in waits.poll(limit_ms)):
            raise Cancelled


def _errors(logs: Path, originals: Mapping[str, str]) -> tuple[list[list[Stack]], bool]:
    loaded = _LOADED.findall(os.fsdecode((logs / "log").read_bytes()))
    bias = {path: int(actual, 16) - int(stated, 16) for path, stated, actual in loaded}

    def frames(stack: ElementTree.Element) -> tuple[Frame, ...]:
        pairs = ((each.findtext("obj", ""), each.findtext("ip", "0")) for each in stack)
        return tuple(
            Frame(originals[path], int(ip, 16) - bias[path])
            if path in originals and path in bias
            else Frame("", 0, own=False)
            for path, ip in pairs
        )

    output = ElementTree.fromstring((logs / "xml").read_text(errors="replace"))
    errors = [
        [Stack("", frames(stack)) for stack in error.findall("stack")]
        for error in output.findall("error")
        if error.findtext("kind", "").startswith(_KINDS)
    ]
    return errors, output.find("fatal_signal") is None
