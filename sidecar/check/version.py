"""One version of a build: its executable and its libraries, in a target's surroundings."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import xxhash

from sidecar.check.program import Program
from sidecar.check.symbols import BuildSymbols
from sidecar.execute import environment, options
from sidecar.execute.libraries import foreign_libraries, loaded_libraries, read_libraries
from sidecar.execute.recipe import Recipe
from sidecar.model.build import BuildIdentity, Style, file_stamp
from sidecar.model.crash import Outline
from sidecar.model.target import LIBRARY_PATH, PRELOAD
from sidecar.triage import signature
from sidecar.triage.explain import FORTIFIED, OWN_MALLOC

_PATHS = (LIBRARY_PATH, PRELOAD)


def _digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())


class Version:
    """Reads a build's files as they are now. `plugins` are those of its BuildRecord."""

    def __init__(self, recipe: Recipe, symbols: BuildSymbols, plugins: Mapping[str, str]) -> None:
        build, target = recipe.build, recipe.target
        self._build, self._symbols, self.plugins = build, symbols, dict(plugins)
        libraries = loaded_libraries(recipe)
        self.foreign_libraries = foreign_libraries(recipe, libraries)
        self._own = [each for each in libraries if each.is_own]
        opened = read_libraries(map(Path, plugins))
        self.files = [build.path, *(each.path for each in self._own)]
        self._stamps = {build.path: build.stamp} | {e.path: e.stamp for e in (*self._own, *opened)}

        # The boxes and workers of a fleet go by the version, so it holds no path of this machine.
        # A plugin counts once it has changed, as only a run shows that there is one.
        changed = [e.fingerprint for e in opened if e.fingerprint != plugins[str(e.path)]]
        self.content = "".join((build.fingerprint, *(e.fingerprint for e in self._own), *changed))
        arguments = build.arguments(target)
        is_usual = build.style is Style.HARNESS and (build.skips_main or len(arguments) == 1)
        public = (each for each in target.stated.items() if not environment.is_secret(*each))
        stated = sorted(each for each in public if each[0] not in _PATHS)
        extras = [each for each in (stated, target.crash_status) if each not in ([], None)]
        call = ("" if is_usual else ascii(arguments)) + (ascii(extras) if extras else "")
        kept = environment.for_evidence(build, target, self.all_files)
        opens_file = target.implicit_file and build.needs_arguments
        self.identity = BuildIdentity(
            name=build.name,
            version=f"{signature.RULES_VERSION}.{_digest(self.content + call)}",
            command=(str(build.path), *arguments),
            options={} if build.runtime else options.for_replay(recipe.variables, build.oracles),
            input_file=target.input_name if opens_file else None,
            target=replace(kept, is_guess=False),
        )
        # Checks in others are made again. Secrets and options do not count, nor does the file of a
        # harness, which is given a buffer.
        variables = sorted(e for e in kept.stated.items() if e[0] not in environment.OPTIONS)
        name = build.style is not Style.HARNESS and target.input_name
        self.surroundings = _digest(ascii((target.directory, name, variables)))

    @property
    def all_files(self) -> list[Path]:
        """Its files, and its plugins."""
        return list(self._stamps)

    def stamps(self) -> tuple[tuple[int, ...], ...]:
        """Returns what changes when any of its files does."""
        return tuple(map(file_stamp, self._stamps))

    @property
    def is_current(self) -> bool:
        """Whether its files are unchanged, so that its symbols still fit the reports."""
        return self.stamps() == tuple(self._stamps.values())

    def add_plugins(self, paths: list[Path]) -> None:
        """Watches the libraries among `paths` that the build opens by itself."""
        new = read_libraries(path for path in paths if path not in self._stamps)
        new = [each for each in new if each.is_own and each.fingerprint]
        self._stamps = self._stamps | {each.path: each.stamp for each in new}
        self.plugins = self.plugins | {str(each.path): each.fingerprint for each in new}

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.files, self._symbols)

    @functools.cached_property
    def outline(self) -> Outline:
        return self.program.outline(_digest(self.content))

    def warnings(self) -> Iterator[str]:
        """Yields what its checks will miss or get wrong."""
        build = self._build
        if build.hides_overreads:
            yield (
                f"{build.name} reads its input from AFL++'s 1 MiB buffer, where a read past "
                "the end goes unseen. Copy the input into a malloc of its exact size."
            )
        if build.hides_heap:
            yield f"{build.name}: {OWN_MALLOC}"
        if build.fortified:
            yield f"{build.name}: {FORTIFIED}"
        for library in self._own:
            if library.is_for_fuzzing and not library.sanitizers and not build.traps:
                yield (
                    f"{build.name} loads {library.path}, which is built for the fuzzer and has no "
                    "sanitizer. Link it with a sanitizer build of that library, and an rpath."
                )
