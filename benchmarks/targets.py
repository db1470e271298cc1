"""The programs that are measured, built from Debian's packages and kept between runs.

    afl, libfuzzer              plain, for that fuzzer
    asan, msan                  ASan+UBSan and MSan, as we take them
    asan-peer, msan-peer        the same code with AFL++'s forkserver, for `afl-fuzz -w`
    asan-fuzzed, msan-fuzzed    with coverage too, to be fuzzed themselves
    asan-libfuzzer              likewise for libFuzzer
    asan-bare, msan-bare        with bare_loop.c as their `main`
    plain, light, trace, taint  as sidecar-cc makes them
    cmplog                      for afl-fuzz -c

Every sanitizer build is clang 19's, whichever clang afl-cc drives.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.errors import SetupError
from tests.support import images

HERE = Path(__file__).parent
TEST_TARGETS = HERE.parent / "tests/targets"

_AFL_RUNTIME = "/usr/lib/afl/afl-compiler-rt.o"
_COVERAGE = "-fsanitize-coverage=trace-pc-guard"
_SANITIZE = {"asan": "-fsanitize=address,undefined", "msan": "-fsanitize=memory"}
_SCRIPTS = (
    b"function f(a, b) { for (var i = 0; i < a.length; i++) b += a[i] * 2.5e3; return b; }",
    b"try { x = {k: [1, '2', /t+(h|r)e{2}/g], get g() { return 0x1f; }}; } catch (e) { throw e; }",
    b"l: while (a ? b : !c) { switch (typeof d) { case '\\u00e9': break l; default: d >>>= 1; } }",
)


def _make(command: Sequence[object], folder: Path | None = None, **variables: str) -> None:
    words = list(map(str, command))
    if os.sep not in words[0] and not shutil.which(words[0]):
        raise SetupError(f"{words[0]} is not installed. Run scripts/benchmark.")
    environment = os.environ | {"AFL_QUIET": "1"} | variables
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SetupError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")


def compile_once(output: Path, command: Sequence[object], **variables: str) -> Path:
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        _make([*command, "-o", output], **variables)
    return output


def _seed_folder(folder: Path, contents: Iterable[bytes]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(contents):
        (folder / str(number)).write_bytes(content)
    return folder


@dataclass(frozen=True)
class Library:
    """Behind a harness, or with `harness` off behind a plain `main`."""

    work: Path
    name: str
    sources: tuple[object, ...]
    seed_inputs: tuple[bytes, ...]
    executions: int  # of a short campaign
    harness: bool = True
    always_undefined: bool = False  # UBSan reports something for every input

    @property
    def args(self) -> tuple[str, ...]:
        return () if self.harness else ("@@",)

    def seeds(self) -> Path:
        return _seed_folder(self.work / f"{self.name}.seeds", self.seed_inputs)

    def build(self, kind: str) -> Path:
        sanitizer, _, use = kind.partition("-")
        entry = ["-DHARNESS", "-fsanitize=fuzzer" if "libfuzzer" in kind else "-DWITH_MAIN"]
        if kind in (
            "afl",
            "cmplog",
        ):  # on standard input: 5.02c's -w fails with shared memory
            entry = ["-DLOOP"]
        elif use == "bare":
            entry = ["-DHARNESS", str(HERE / "bare_loop.c")]
        elif use in ("peer", "fuzzed"):
            entry = ["-DLOOP", "-include", str(HERE / "afl_loop.h")]
        entry = entry * self.harness + {
            "peer": [_AFL_RUNTIME],
            "fuzzed": [_AFL_RUNTIME, _COVERAGE],
        }.get(use, [])
        compiler, variables = "clang-19", {"SIDECAR_CC": "clang-19"}
        if kind in ("afl", "cmplog"):
            compiler, variables = (
                "afl-clang-fast",
                {"AFL_LLVM_CMPLOG": "1"} if kind != "afl" else {},
            )
        elif kind in ("libfuzzer", "plain", "light", "trace", "taint"):
            compiler = "sidecar-cc"
            variables["SIDECAR_BUILD"] = kind.replace("libfuzzer", "plain")
        flags = ["-g", "-O2", "-fno-omit-frame-pointer", f"-I{TEST_TARGETS}", *entry]
        flags += filter(None, [_SANITIZE.get(sanitizer)])
        command = [compiler, *flags, *self.sources, "-lm"]
        return compile_once(self.work / f"{self.name}.{kind}", command, **variables)


@dataclass(frozen=True)
class Binutil:
    work: Path
    name: str
    program: str
    args: tuple[str, ...]
    executions: int
    harness: bool = False
    always_undefined: bool = False

    def seeds(self) -> Path:
        objects = sorted(Path("/usr/lib").glob("*-linux-gnu/crt[1in].o"))
        return _seed_folder(self.work / "binutils.seeds", map(Path.read_bytes, objects))

    def build(self, kind: str) -> Path:
        folder = self._tree(kind.removesuffix("-peer")) / "binutils"
        if "-" not in kind:
            return folder / self.program
        linked = folder / f"{self.program}.served"
        if not linked.exists():
            relink = ["make", linked.name, "EXEEXT=.served", f"LDFLAGS={_AFL_RUNTIME}"]
            _make(relink, folder, SIDECAR_BUILD=kind.partition("-")[0])
        return linked

    def _tree(self, kind: str) -> Path:
        """As in docs/sidecar-cc.md."""
        top = self.work / "binutils"
        tree = top / f"b.{kind}"
        if (tree / "binutils" / self.program).exists():
            return tree
        print(f"  building binutils ({kind}), which takes minutes", flush=True)
        tree.mkdir(parents=True, exist_ok=True)
        if not (top / "src").exists():
            _make(["sh", "-c", "tar xf /usr/src/binutils/*.tar.xz && mv binutils-*/ src"], top)
        cc, cxx = (
            ("afl-clang-fast", "afl-clang-fast++")
            if kind == "afl"
            else ("sidecar-cc", "sidecar-c++")
        )
        build = "plain" if kind == "afl" else kind.partition("-")[0]
        flags = "-g -O2" + f" {_COVERAGE}" * kind.endswith("-fuzzed")
        parts = "gdb gdbserver sim gprofng ld gas gprof nls werror"
        configure = ["../src/configure", *(f"--disable-{part}" for part in parts.split())]
        _make(
            [*configure, "--without-zstd"], tree, SIDECAR_BUILD=build, CC=cc, CXX=cxx, CFLAGS=flags
        )
        jobs = f"-j{os.cpu_count()}"
        _make(["make", jobs, "all-binutils", "MAKEINFO=true"], tree, SIDECAR_BUILD=build)
        return tree


Program = Library | Binutil


def programs(work: Path) -> dict[str, Program]:
    stb, duktape = (TEST_TARGETS / "stb.c",), Path("/usr/share/duktape")
    script = (f"-I{duktape}", HERE / "duktape.c", duktape / "duktape.c")
    every = (
        Library(work, "stb_image", stb, tuple(images.SEEDS), 200_000),
        Library(work, "stb_image-main", stb, tuple(images.SEEDS), 20_000, harness=False),
        Library(work, "duktape", script, _SCRIPTS, 5000, always_undefined=True),
        Library(work, "duktape-main", script, _SCRIPTS, 5000, harness=False),
        Binutil(work, "nm", "nm-new", ("-C", "@@"), 2500),
        Binutil(work, "objdump", "objdump", ("-d", "@@"), 2500, always_undefined=True),
    )
    return {program.name: program for program in every}
