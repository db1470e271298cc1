"""Builds libc++ and libc++abi with MSan, once for each release of clang, into the user's cache."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from sidecar.bindings.cpu import usable_cores
from sidecar.model.errors import SetupError
from sidecar.toolchain import libcxx
from sidecar.toolchain.compilers import find_clang, is_clang

_OWN_SOURCE = "give --libcxx-source a checkout of llvm-project at your clang's release."
_UNNEEDED = [
    "clang",
    "clang-tools-extra",
    "flang",
    "lldb",
    "mlir",
    "llvm/lib",
    "llvm/test",
    "libcxx/test",
]
_OPTIONS = {
    "CMAKE_BUILD_TYPE": "None",
    "CMAKE_CXX_FLAGS": "-O1 -gline-tables-only",
    "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    "LLVM_ENABLE_RUNTIMES": "libcxx;libcxxabi",
    "LLVM_USE_SANITIZER": "MemoryWithOrigins",
    "LLVM_INCLUDE_TESTS": "OFF",
    "LIBCXX_INCLUDE_BENCHMARKS": "OFF",
    # One archive, so that a program does not depend on the cache.
    "LIBCXX_ENABLE_SHARED": "OFF",
    "LIBCXXABI_ENABLE_SHARED": "OFF",
    "LIBCXX_ENABLE_STATIC_ABI_LIBRARY": "ON",
    # MSan unwinds while it reports, which an instrumented unwinder would interrupt.
    "LIBCXXABI_USE_LLVM_UNWINDER": "OFF",
}


class NoSource(SetupError):
    """The distribution does not hand out clang's sources."""


def compilers() -> tuple[str, str]:
    """Returns the C and the C++ compiler that sidecar-cc takes for an MSan build."""
    cc = os.environ.get("SIDECAR_CC") or find_clang() or "clang"
    cxx = os.environ.get("SIDECAR_CXX") or find_clang(cxx=True) or "clang++"
    if not (is_clang(cxx) and shutil.which(cxx)):
        raise SetupError("MSan needs clang. Install clang-19, or name one in SIDECAR_CXX.")
    return cc, cxx


def check_source(source: Path) -> None:
    for part in ("runtimes", "libcxx", "libcxxabi"):
        if not (source / part / "CMakeLists.txt").is_file():
            raise SetupError(f"{source} has no {part}/CMakeLists.txt; {_OWN_SOURCE}")


def ensure(source: Path | None, tell: Callable[[str], None]) -> Path:
    """Returns the cached library's folder. One that is missing is built from `source`, or else
    from the distribution's source package."""
    cc, cxx = compilers()
    folder = Path(libcxx.folder_for(cxx))
    if folder.is_dir():
        return folder
    if not shutil.which("cmake"):
        raise SetupError("Building libc++ needs CMake. On Debian: apt-get install cmake make")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".log").open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if folder.is_dir():
            return folder
        log.truncate(0)

        def run(words: Sequence[object], cwd: Path) -> bool:
            # The user's flags are for their own project.
            variables = {k: v for k, v in os.environ.items() if not k.endswith("FLAGS")}
            how = {"cwd": cwd, "env": variables, "stdout": log, "stderr": log}
            return not subprocess.call(list(map(str, words)), stdin=subprocess.DEVNULL, **how)  # type: ignore[arg-type]

        with tempfile.TemporaryDirectory(dir=folder.parent, prefix="unfinished-") as name:
            scratch = Path(name)
            if not source:
                package = f"llvm-toolchain-{libcxx.major_version(cxx)}"
                tell(f"Fetching the source package {package}, for libc++")
                if not (source := _fetch(package, scratch, run)):
                    raise NoSource(
                        f"apt could not fetch the source package {package}; see {log.name}. "
                        f"Run `apt-get update`, or {_OWN_SOURCE}"
                    )
            tell("Building libc++ for MSan, which takes a minute or two, once")
            options = _OPTIONS | {"CMAKE_C_COMPILER": cc, "CMAKE_CXX_COMPILER": cxx}
            options["CMAKE_INSTALL_PREFIX"] = str(scratch / "installed")
            configure = ["cmake", "-S", source.absolute() / "runtimes", "-B", "build"]
            configure += (f"-D{key}={value}" for key, value in options.items())
            make = ["cmake", "--build", "build", "-j", max(int(usable_cores()), 1), "--target"]
            if not (run(configure, scratch) and run([*make, "install"], scratch)):
                raise SetupError(f"libc++ did not build; see {log.name}. If need be, {_OWN_SOURCE}")
            (scratch / "installed").rename(folder)
    return folder


def _fetch(
    package: str, scratch: Path, run: Callable[[Sequence[object], Path], bool]
) -> Path | None:
    """Unpacks a source package, with lists of its own, so that the system's stay as they are."""
    if not shutil.which("apt-get"):
        return None
    system = platform.freedesktop_os_release()["ID"]
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    listing = ["apt-get", "indextargets", "--format", line, f"Origin: {system.capitalize()}"]
    lines = subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()
    (scratch / "sources.list").write_text("\n".join(sorted(set(lines))))
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::Etc::Trusted": f"/usr/share/keyrings/{system}-archive-keyring.gpg",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "APT::Sandbox::User": "root",  # or apt's own user could not write here
    }
    apt = ["apt-get", "-q", *(f"-o{key}={value}" for key, value in settings.items())]
    run([*apt, "update"], scratch)  # one archive of several may have no sources
    run([*apt, "source", "--download-only", package], scratch)
    archives = [file for file in scratch.iterdir() if re.search(r"\.orig\.tar\.\w+$", file.name)]
    (source := scratch / "source").mkdir()
    unneeded = [
        "--anchored",
        "--no-wildcards-match-slash",
        *(f"--exclude=*/{p}" for p in _UNNEEDED),
    ]
    is_there = archives and run(
        ["tar", "-x", "--strip-components=1", *unneeded, "-f", archives[0]], source
    )
    return source if is_there else None
