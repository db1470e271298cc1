"""Builds the demo's parser three ways, and writes its seed."""

import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

from sidecar.model.errors import SetupError
from sidecar.toolchain.compilers import find_clang

_INSTALL = "On Debian: apt-get install afl++ clang-19 libclang-rt-19-dev llvm-19"


def _chunk(tag: bytes, body: bytes) -> bytes:
    return tag + bytes([len(body)]) + body


SEED = (
    b"SPR1"
    + _chunk(b"N", b"knight")
    + _chunk(b"S", struct.pack("<HH", 16, 16))
    + _chunk(b"P", bytes(range(8)))
    + _chunk(b"D", bytes([0, 1, 2, 3, 4, 5, 6, 7]))
)


def build_commands() -> dict[str, list[str]]:
    """By the name of what each makes. They run in the demo's folder."""
    clang = find_clang()
    for tool, found in (
        ("clang", clang),
        *((t, shutil.which(t)) for t in ("afl-fuzz", "afl-clang-fast")),
    ):
        if not found:
            raise SetupError(f"The demo needs {tool}. {_INSTALL}")
    sanitized = [Path(clang or "").name, "-g", "-O1", "-fno-omit-frame-pointer"]
    commands = {
        "sprite": ["afl-clang-fast", "-g", "-O1"],
        "sprite.asan": [*sanitized, "-fsanitize=address,undefined"],
        "sprite.msan": [*sanitized, "-fsanitize=memory", "-fsanitize-memory-track-origins"],
    }
    return {name: [*command, "sprite.c", "-o", name] for name, command in commands.items()}


def prepare(folder: Path, commands: dict[str, list[str]]) -> None:
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    (folder / "seeds" / "knight.spr").write_bytes(SEED)
    (folder / "sprite.c").write_bytes(
        resources.files(__package__).joinpath("sprite.c").read_bytes()
    )

    def build(command: list[str]) -> None:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0]
            raise SetupError(f"`{' '.join(command)}` failed: {said}. {_INSTALL}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, commands.values()))
