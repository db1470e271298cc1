"""The programs that are measured, built from Debian's packages and kept between runs."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.errors import SetupError
from tests.support import images

HERE = Path(__file__).parent

_COMPILERS = {
    "afl": ["afl-clang-fast"],
    "asan": ["clang-19", "-fsanitize=address,undefined"],
    "msan": ["clang-19", "-fsanitize=memory"],
}


def compile_once(output: Path, command: list[str]) -> Path:
    if not output.exists():
        if not shutil.which(command[0]):
            raise SetupError(f"{command[0]} is not installed. Run scripts/test first.")
        output.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-o", output], env=os.environ | {"AFL_QUIET": "1"}, check=True)
    return output


@dataclass(frozen=True)
class Stb:
    work: Path
    harness: bool

    @property
    def name(self) -> str:
        return "stb_image, harness" if self.harness else "stb_image, plain main"

    @property
    def args(self) -> tuple[str, ...]:
        return () if self.harness else ("@@",)

    def build(self, kind: str) -> Path:
        flags = ["-DHARNESS", "-fsanitize=fuzzer"] if self.harness else []
        source = str(HERE.parent / "tests/targets/stb.c")
        command = [*_COMPILERS[kind], "-g", "-O2", "-fno-omit-frame-pointer", *flags, source, "-lm"]
        return compile_once(
            self.work / f"stb-{'harness' if self.harness else 'main'}.{kind}", command
        )

    def seeds(self) -> Path:
        folder = self.work / "stb-seeds"
        folder.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images.SEEDS):
            (folder / str(number)).write_bytes(image)
        return folder
