"""Builds the demo's parser three ways, and writes its seed."""

import shutil
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

from sidecar.model.errors import SetupError
from sidecar.toolchain.compilers import find_clang

_INSTALL = "On Debian: apt-get install afl++ clang-19 libclang-rt-19-dev llvm-19"
_FUZZ_CC = ["env", "SIDECAR_BUILD=fuzz", "sidecar-cc"]
_CC = "from sidecar.toolchain.wrapper import cc; raise SystemExit(cc())"
_CHUNKS = {
    b"N": b"knight",
    b"S": struct.pack("<HH", 16, 16),
    b"P": bytes(range(8)),
    b"D": bytes(range(8)),
}
_SEED = b"SPR1" + b"".join(tag + bytes([len(body)]) + body for tag, body in _CHUNKS.items())


def build_commands() -> list[list[str]]:
    """Returns the compiler commands, which run in the demo's folder."""
    if not (clang := find_clang()):
        raise SetupError(f"The demo needs clang. {_INSTALL}")
    for tool in ("afl-fuzz", "afl-clang-fast"):
        if not shutil.which(tool):
            raise SetupError(f"The demo needs {tool}. {_INSTALL}")
    sanitized = [Path(clang).name, "-g", "-O1", "-fno-omit-frame-pointer"]
    commands = {
        "sprite": [*_FUZZ_CC, "-O1"],
        "sprite.asan": [*sanitized, "-fsanitize=address,undefined"],
        "sprite.msan": [*sanitized, "-fsanitize=memory", "-fsanitize-memory-track-origins"],
    }
    return [[*command, "sprite.c", "-o", name] for name, command in commands.items()]


def prepare(folder: Path, commands: list[list[str]]) -> None:
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    (folder / "seeds" / "knight.spr").write_bytes(_SEED)
    source = resources.files(__package__) / "sprite.c"
    (folder / "sprite.c").write_bytes(source.read_bytes())

    def build(command: list[str]) -> None:
        words = command
        if command[:3] == _FUZZ_CC:  # which need not be in PATH, and is to ignore SIDECAR_CC
            words = [*command[:2], "SIDECAR_CC=", sys.executable, "-c", _CC, *command[3:]]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0]
            raise SetupError(f"`{' '.join(command)}` failed: {said}. {_INSTALL}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, commands))
