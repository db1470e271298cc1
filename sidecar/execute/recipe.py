"""How a build is started: its command, its environment and the shim's set-up."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.bindings import shim
from sidecar.execute import options
from sidecar.execute.builds import runtime_addresses
from sidecar.model.build import INPUT_MARK, Build, Driver, Style, Target
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings

# Where libFuzzer's main has to run the input, it leaves signals, limits and leaks to us.
_LIBFUZZER_FLAGS = (
    *(f"-handle_{name}=0" for name in ("abrt", "segv", "bus", "ill", "fpe")),
    *("-rss_limit_mb=0", "-malloc_limit_mb=0", "-detect_leaks=0", "-timeout=0"),
)


@dataclass(frozen=True)
class Recipe:
    build: Build
    target: Target
    settings: Settings
    nice: int = 10
    source_path: str = ""  # a library that makes the inputs; see native/shim/source.h
    source_fd: int = 0

    # What is learnt by trying.
    randomize: bool = True
    late_start: bool = False
    warmup_ms: int | None = None

    @property
    def leaks(self) -> bool:
        return self.build.finds_leaks and self.settings.leaks != "off"

    def through_main(self) -> "Recipe":
        """Returns the same, but with the user's own `main` where that would be skipped."""
        if not self.build.skips_main:
            return self
        target = replace(self.target, args=self.build.arguments(self.target))
        build = replace(self.build, style=Style.MAIN)
        return replace(self, build=build, target=target, warmup_ms=None)

    def command(self, directory: Path) -> list[str]:
        build, path = self.build, str(directory / self.target.input_name)
        flags = _LIBFUZZER_FLAGS * (build.driver is Driver.LIBFUZZER and build.style is Style.MAIN)
        arguments = (word.replace(INPUT_MARK, path) for word in build.arguments(self.target))
        return [str(build.path), *flags, *arguments]

    def environment(self, *, detailed: bool) -> dict[str, str]:
        """Returns ours, made fit for a scratch directory and rid of any fuzzer's state."""
        state = ("__AFL_", "SIDECAR_", "AFL_DUMP_MAP", "NOTIFY_SOCKET", "WATCHDOG_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(state)}
        if path := environment.get("LD_LIBRARY_PATH"):
            folders = (f if f.startswith("$") else os.path.abspath(f) for f in path.split(":"))
            environment["LD_LIBRARY_PATH"] = ":".join(folders)
        if self.build.style is Style.LOOP:
            environment["__AFL_PERSISTENT"] = "1"
        if self.build.deferred:
            environment["__AFL_DEFER_FORKSRV"] = "1"
        return environment | options.for_checks(os.environ, leaks=self.leaks, detailed=detailed)

    def setup(self, directory: Path, *, detailed: bool, background: bool) -> shim.Setup:
        build, target = self.build, self.target
        input_path = os.fsencode(directory / target.input_name)
        if len(input_path) >= shim.Setup.input_path.size:
            raise BuildError(f"{directory} is too long a path.", "Choose a shorter one for OUT.")
        implicit = target.implicit_file and not build.shared_input
        by_file = implicit or any(INPUT_MARK in word for word in build.arguments(target))
        return shim.Setup(
            harness=build.harness,
            initialize=build.initialize,
            style=build.style,
            deferred=build.deferred,
            late_start=self.late_start,
            background=background,
            nice=19 if background else self.nice,
            keep_stderr=detailed,
            source_fd=self.source_fd,
            source_path=os.fsencode(self.source_path),
            input_path=input_path if by_file else b"",
            **runtime_addresses(build),
        )
