"""Tells from a binary what kind of build it is, and refuses what cannot be one."""

import functools
import os
import shutil
from dataclasses import replace
from pathlib import Path

import xxhash

from sidecar.bindings import shim
from sidecar.bindings.elf import Elf
from sidecar.model.build import Build, Driver, Style, file_stamp
from sidecar.model.errors import BuildError

_HOW = "Build it with -fsanitize=address,undefined or -fsanitize=memory."


def locate(given: Path) -> Path:
    """A bare name is looked for in the working directory, then on PATH."""
    if not given.exists() and len(given.parts) == 1 and (found := shutil.which(given)):
        given = Path(found)
    return Path(os.path.abspath(given))


def inspect_build(given: Path, *, reuse: bool = True) -> Build:
    """The build is named after its sanitizer."""
    build = inspect_binary(given, reuse=reuse)
    if not build.sanitizers:
        raise BuildError(f"{given} is not a sanitizer build.", _HOW)
    return build


def inspect_binary(given: Path, *, reuse: bool = True, flag: str = "-w") -> Build:
    """Like inspect_build, but takes a plain build too. `flag` is where the user named it."""
    path = locate(given)
    stamp = file_stamp(path)
    elf = _open(given, path, flag)
    symbols = elf.symbols
    sanitizers = _sanitizers(elf)
    if not sanitizers and "__tsan_init" in symbols:
        raise BuildError(f"{given} is a ThreadSanitizer build, which is not supported.", _HOW)
    traps = "ubsan" not in sanitizers and elf.has_ubsan_traps
    sanitizers += ("ubsan",) * traps

    driver = _driver(elf)
    harness = symbols.get("LLVMFuzzerTestOneInput", 0)
    loops = driver is Driver.OWN and b"##SIG_AFL_PERSISTENT##" in elf.content
    style = Style.HARNESS if harness and reuse else Style.MAIN
    if loops:
        style = Style.LOOP if reuse else Style.MAIN
    build = Build(
        path=path,
        name="",
        sanitizers=sanitizers,
        fingerprint=xxhash.xxh3_64_hexdigest(elf.content),
        stamp=stamp,
        style=style,
        driver=driver,
        harness=harness,
        initialize=symbols.get("LLVMFuzzerInitialize", 0),
        deferred=driver is Driver.OWN
        and style is not Style.HARNESS
        and b"##SIG_AFL_DEFER_FORKSRV##" in elf.content,
        traps=traps,
        debug_info=elf.has_debug_info,
        shared_input=driver is Driver.OWN and _takes_shared_input(elf),
        libraries=elf.libraries,
        light="__sidecar_light_v1" in symbols,
    )
    return replace(build, name=build.kind)


@functools.lru_cache(maxsize=64)
def runtime_addresses(build: Build) -> dict[str, object]:
    """For shim.Setup. An address is 0 unless the symbol is in the executable itself."""
    elf = _open(build.path, build.path)
    tables = elf.extents(shim.TABLE_SYMBOLS) if build.finds_leaks else []
    return {
        **{field: elf.symbols.get(name, 0) for field, name in shim.RUNTIME_SYMBOLS.items()},
        "table_starts": tuple(start for start, _ in tables),
        "table_ends": tuple(end for _, end in tables),
    }


def _open(given: Path, path: Path, flag: str = "-w") -> Elf:
    remedy = f"Give {flag} the path of a {'sanitizer' if flag == '-w' else flag[2:]} build."
    if not path.exists():
        raise BuildError(f"{given} does not exist.", remedy)
    if not path.is_file():
        raise BuildError(f"{given} is not a file.", remedy)
    if not os.access(path, os.X_OK):
        raise BuildError(f"{given} is not executable.", f"Run: chmod +x {given}")
    try:
        elf = Elf(path)
    except OSError as error:
        raise BuildError(
            f"{given} cannot be read: {error.strerror}.", "Check its permissions."
        ) from error
    except ValueError as error:
        raise BuildError(
            f"{given} is not a whole ELF executable.",
            "Give the binary itself, not a script; libtool keeps it in .libs/.",
        ) from error
    if not elf.is_native:
        raise BuildError(f"{given} is built for another processor.", "Build it for this machine.")
    if not elf.is_dynamic:
        raise BuildError(
            f"{given} is a library or is linked statically.", "Link a program, without -static."
        )
    return elf


def _sanitizers(elf: Elf) -> tuple[str, ...]:
    names = [name for name in ("asan", "msan", "lsan") if f"__{name}_init" in elf.symbols][:1]
    # clang links UBSan's handlers into every sanitized or libFuzzer binary, used or not, and
    # clang 21's runtime calls one of those for CFI itself.
    handlers = {
        address
        for name, address in elf.symbols.items()
        if name.startswith("__ubsan_handle_") and name != "__ubsan_handle_cfi_bad_type"
    }
    if 0 in handlers or (handlers and elf.calls_any(handlers)):
        names.append("ubsan")
    return tuple(names)


def _takes_shared_input(elf: Elf) -> bool:
    """__AFL_FUZZ_INIT sets this flag, which afl-cc exports, so it outlasts `strip`."""
    flag = elf.symbols.get("__afl_sharedmem_fuzzing")
    return "__afl_fuzz_alt" in elf.symbols or bool(flag and any(elf.read(flag, 4)))


def _driver(elf: Elf) -> Driver:
    if b"This binary is built for " in elf.content and b"##SIG_AFL_PERSISTENT##" in elf.content:
        return Driver.AFLPP
    return Driver.LIBFUZZER if b"ERROR: libFuzzer: " in elf.content else Driver.OWN
