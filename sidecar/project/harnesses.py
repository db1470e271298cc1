"""Finds the programs to fuzz in a folder of builds, and pairs each with its sanitizer builds."""

import contextlib
import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.execute.builds import inspect_binary
from sidecar.model.build import Driver
from sidecar.model.errors import SetupError
from sidecar.project.options import Options, read_options
from sidecar.project.record import FUZZ, SANITIZER_KINDS

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Harness:
    """A program to fuzz, which may also have a plain `main`."""

    name: str
    program: Path
    driver: Driver
    args: tuple[str, ...]
    builds: dict[str, Path]  # by kind
    missing: list[str]  # kinds that other programs have
    options: Options


def programs_in(folder: Path) -> dict[str, bool]:
    """Returns each program's name, and whether it is a harness on a fuzzer's `main`."""
    found = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and os.access(path, os.X_OK) and (elf := Elf(path)).is_dynamic:
                marks = ("LLVMFuzzerTestOneInput", "LLVMFuzzerRunDriver")
                found[path.name] = all(map(elf.symbols.get, marks))
    return found


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)


def _chosen(folder: Path, names: Sequence[str], has_args: bool) -> list[str]:
    programs = programs_in(folder / FUZZ)
    if not programs:
        raise SetupError(
            f"{folder} has no program in {FUZZ}/. Give the folder that `sidecar build` has made."
        )
    for name in (name for name in names if name not in programs):
        near = difflib.get_close_matches(os.path.basename(name), programs, 1)
        hint = f"Did you mean {near[0]}?" if near else f"It has: {_listed(list(programs))}."
        raise SetupError(f"{folder / FUZZ} has no program {name}. {hint}")
    chosen = list(dict.fromkeys(names))
    plain = [name for name in chosen or programs if not programs[name]]
    if has_args and not plain:
        raise SetupError("A harness takes no arguments. Leave out what follows `--`.")
    if chosen:
        return chosen
    if not has_args and len(plain) < len(programs):
        return [name for name in programs if programs[name]]
    if len(plain) > 1:
        raise SetupError(
            f"Name the program to fuzz after {folder}, and put its arguments after `--`. "
            f"There are: {_listed(plain)}."
        )
    return plain


def find_harnesses(folder: Path, names: Sequence[str], args: Sequence[str]) -> list[Harness]:
    """Returns those that are named; else the one program that takes `args`, or every harness."""
    chosen = _chosen(folder, names, bool(args))
    kinds = [kind for kind in SANITIZER_KINDS if (folder / kind).is_dir()]
    if not kinds:
        raise SetupError(f"{folder} has no sanitizer build. Run `sidecar build` until one works.")
    harnesses = []
    for name in chosen:
        program = folder / FUZZ / name
        driver = inspect_binary(program).driver
        if driver is Driver.OWN and "__afl_area_ptr" not in Elf(program).symbols:
            raise SetupError(
                f"{name} has a plain main, which only AFL++ can fuzz. Build it with --engine afl."
            )
        builds = {kind: folder / kind / name for kind in kinds if (folder / kind / name).is_file()}
        missing = [kind for kind in kinds if kind not in builds]
        own_args = tuple(args) if driver is Driver.OWN else ()
        options = read_options(program)
        harnesses.append(Harness(name, program, driver, own_args, builds, missing, options))
    return harnesses
