"""How a build is started: its command, its environment and the shim's set-up."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.bindings import shim
from sidecar.execution import options
from sidecar.execution.builds import runtime_addresses
from sidecar.execution.forkserver import Launch
from sidecar.execution.process import base_environment
from sidecar.execution.switching import Switch
from sidecar.model.build import INPUT_MARK, Build, Driver, Style, Target
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings

# Where libFuzzer's main has to run the input, it leaves signals, limits and leaks to us.
_LIBFUZZER_FLAGS = (
    *(f"-handle_{name}=0" for name in ("abrt", "segv", "bus", "ill", "fpe")),
    *("-rss_limit_mb=0", "-malloc_limit_mb=0", "-detect_leaks=0", "-timeout=0"),
)


@dataclass
class Recipe:
    """How to run one build. Its runners share it, and with it what they learn by trying."""

    build: Build
    target: Target
    settings: Settings
    stock_fork: bool = False  # the benchmarks' baseline
    randomize: bool = True
    late_start: bool = False
    warmup_ms: int | None = None
    search_fd: int = 0  # of a trace or taint build
    switch: Switch | None = None  # of a light build

    def __post_init__(self) -> None:
        if self.build.light and not self.switch:
            self.switch = Switch.from_environment(os.environ)

    @property
    def leaks(self) -> bool:
        return self.build.finds_leaks and self.settings.leaks != "off"

    def through_main(self) -> "Recipe":
        """The same, with the user's own `main` where that would be skipped."""
        if not self.build.skips_main:
            return self
        target = replace(self.target, args=self.build.arguments(self.target))
        return replace(self, build=replace(self.build, style=Style.MAIN), target=target)

    def launch(
        self, directory: Path, variables: Mapping[str, str], *, detailed: bool, background: bool
    ) -> Launch:
        build, target = self.build, self.target
        input_path = directory / target.input_name
        arguments = build.arguments(target)
        implicit = target.implicit_file and not build.shared_input
        by_file = implicit or any(INPUT_MARK in word for word in arguments)
        if build.driver is Driver.LIBFUZZER and build.style is Style.MAIN:
            arguments = (*_LIBFUZZER_FLAGS, *arguments)
        if len(os.fsencode(input_path)) >= shim.Setup.input_path.size:
            raise BuildError(f"{directory} is too long a path.", "Choose a shorter one for OUT.")
        for folder in reversed(Path(target.input_name).parents):  # but never a removed OUT
            (directory / folder).mkdir(exist_ok=True)
        return Launch(
            command=[str(build.path), *(w.replace(INPUT_MARK, str(input_path)) for w in arguments)],
            environment=base_environment(build, os.environ)
            | options.for_checks(os.environ, leaks=self.leaks, detailed=detailed)
            | dict(variables),
            directory=directory,
            setup=shim.Setup(
                harness=build.harness,
                initialize=build.initialize,
                style=build.style,
                deferred=build.deferred,
                late_start=self.late_start,
                background=background,
                keep_stderr=detailed,
                stock_fork=self.stock_fork,
                search_fd=self.search_fd,
                input_path=os.fsencode(input_path) if by_file else b"",
                **runtime_addresses(build),
            ),
            timeout_seconds=self.settings.startup_timeout / 1000,
            randomize=self.randomize,
        )
