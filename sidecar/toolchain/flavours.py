"""What each value of SIDECAR_BUILD means. Imports little, for sidecar-cc's sake."""

import os

from sidecar.bindings import files
from sidecar.bindings.files import installed_file
from sidecar.model.errors import SetupError
from sidecar.oracles import ORACLES
from sidecar.oracles.base import Oracle
from sidecar.toolchain.compilers import find_clang, is_clang, output_of
from sidecar.toolchain.invocation import Invocation


class Flavour:
    """A plain build."""

    flags: tuple[str, ...] = ()
    is_fuzzed = False  # so it is built for speed, and not for reports
    steers = False  # it needs the tracing of comparisons
    needs_bridges = False  # to libraries that are not instrumented
    needs_libcxx = False  # an instrumented one

    def default_compiler(self, call: Invocation, *, cxx: bool) -> str | None:
        return find_clang(cxx=cxx)

    def require(self, compiler: str, call: Invocation) -> None:
        """Raises SetupError if the compiler cannot make this build."""

    def compile_flags(self) -> list[str]:
        return list(self.flags)

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        """Returns the linker flags that go before the user's."""
        return tap_link_flags() if _links_libfuzzer(compiler, call) else []

    def last_flags(self, call: Invocation) -> list[str]:
        """Returns the flags that this call needs after the user's."""
        return []


def _is_afl_cc(compiler: str) -> bool:
    return os.path.basename(compiler).startswith("afl-")


def _links_libfuzzer(compiler: str, call: Invocation) -> bool:
    return call.links_libfuzzer and not _is_afl_cc(compiler)  # which has a driver of its own


def tap_link_flags() -> list[str]:
    return ["-Wl,--wrap=LLVMFuzzerTestOneInput", "-Xlinker", installed_file(files.LIBFUZZER_WRAP)]


# The checks of a fuzz build, as clang's front end names them. docs/performance.md has their costs.
FUZZ_CHECKS = (
    *("signed-integer-overflow", "shift-base", "shift-exponent", "integer-divide-by-zero"),
    *("array-bounds", "float-cast-overflow", "vla-bound", "builtin", "bool", "enum"),
    *("nonnull-attribute", "returns-nonnull-attribute"),
)


def silent_checks(kinds: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the flags for UBSan checks that call the handlers in empty_handlers.c.

    They go past clang's driver, which would link a runtime, and refuse them beside libFuzzer.
    """
    names = ",".join(kinds)
    flags = (f"-fsanitize={names}", f"-fsanitize-recover={names}", "-fsanitize-minimal-runtime")
    return tuple(word for flag in flags for word in ("-Xclang", flag))


def _is_afls(path: str) -> bool:
    """Tells whether a file is an object or a library with afl-cc's instrumentation."""
    if not path.endswith((".o", ".a", ".so")) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return b"__afl_area_ptr" in file.read()


class _Fuzz(Flavour):
    """The binary that is fuzzed, in which undefined behaviour takes an edge of its own."""

    flags = silent_checks(FUZZ_CHECKS)
    is_fuzzed = True

    def default_compiler(self, call: Invocation, *, cxx: bool) -> str | None:
        other = os.environ.get("SIDECAR_CC" if cxx else "SIDECAR_CXX")
        is_for_afl = _is_afl_cc(other) if other else not call.uses_libfuzzer
        return "afl-clang-fast" + "++" * cxx if is_for_afl else find_clang(cxx=cxx)

    def require(self, compiler: str, call: Invocation) -> None:
        if {"-m32", "-mx32"} & {*call.machine_flags}:
            raise SetupError("A fuzz build has to be 64-bit. Leave out -m32, or use afl-cc alone.")
        if _links_libfuzzer(compiler, call) and (mixed := next(filter(_is_afls, call.inputs), 0)):
            raise SetupError(
                f"{mixed} was compiled for AFL++, and this links libFuzzer. Build it all again "
                "with SIDECAR_CC=afl-clang-fast for AFL++, or else with -fsanitize=fuzzer-no-link "
                "in CFLAGS and CXXFLAGS."
            )
        if not is_clang(compiler) and "__clang__" not in output_of(
            [compiler, "-x", "c", "-", "-E", "-dM"]
        ):
            raise SetupError(
                f"A fuzz build needs clang, which {compiler} is not. Set SIDECAR_CC to "
                "afl-clang-fast and SIDECAR_CXX to afl-clang-fast++, or unset them."
            )

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        handlers = ["-Xlinker", installed_file(files.EMPTY_HANDLERS)] * call.links
        return [*super().link_flags(compiler, call), *handlers]

    def last_flags(self, call: Invocation) -> list[str]:
        if not call.compiles_c:
            return []
        return ["-Xclang", "-include", "-Xclang", installed_file(files.CHECKED_ABS)]


class _Stock(Flavour):
    def __init__(self, oracle: Oracle) -> None:
        self.flags, self._oracle = oracle.flags, oracle
        self.needs_libcxx = oracle.needs_instrumented_libraries

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        flags = super().link_flags(compiler, call)
        if call.links_program and any(ORACLES[n].finds_leaks for n in self._oracle.includes):
            flags += ("-Xlinker", installed_file(files.BUILD_TOOLS))
        return flags

    def last_flags(self, call: Invocation) -> list[str]:
        is_needed = call.links_program and self._oracle.needs_instrumented_libraries
        return ["-Xlinker", installed_file(files.MSAN_LIBC)] * is_needed


def _whole_archive(archive: str) -> list[str]:
    return ["-Wl,--whole-archive", "-Xlinker", archive, "-Wl,--no-whole-archive"]


class _OwnRuntime(Flavour):
    """A build with stock clang's instrumentation and a runtime of ours."""

    name = runtime = ""
    sign = ""  # in the assembly of _PROBE, from a compiler that will do

    _PROBE = "void f(char *); void g(void) { char a[13]; f(a); }"

    def require(self, compiler: str, call: Invocation) -> None:
        asked = [compiler, *call.machine_flags, "-x", "c", "-", "-o", "-"]
        assembly = output_of([*asked, "-S", *self.compile_flags()], self._PROBE)
        if self.sign in assembly and "%rsp" in assembly:
            return
        if (macros := output_of([*asked, "-E", "-dM"])) and "__x86_64__" not in macros:
            raise SetupError(
                f"A {self.name} build needs x86-64, and {compiler} is compiling for something "
                "else. Use SIDECAR_BUILD=asan there."
            )
        remedy = "Install clang-19, and unset SIDECAR_CC and SIDECAR_CXX."
        if _is_afl_cc(compiler):
            remedy = "Set AFL_CC=clang-19 AFL_CXX=clang++-19 AFL_LLVM_INSTRUMENT=LLVMNATIVE."
        raise SetupError(
            f"A {self.name} build needs clang 16 or later, which {compiler} is not. {remedy}"
        )

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        if not call.links_program:
            return []
        if call.is_static:
            raise SetupError(f"A {self.name} build cannot be linked with -static. Leave that out.")
        exports = f"--dynamic-list={installed_file(files.EXPORTS)}"
        return [*_whole_archive(installed_file(self.runtime)), "-Xlinker", exports, "-Wl,-z,now"]


class _Light(_OwnRuntime):
    name, runtime, sign = "light", files.LIGHT, "__asan_set_shadow_05"
    flags = (
        *("-fsanitize=address", "-fsanitize-address-use-after-return=never"),
        *("-fsanitize-address-outline-instrumentation", "-fno-sanitize-link-runtime"),
        *("-mllvm", "-asan-max-inline-poisoning-size=0"),
    )

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        flags = super().link_flags(compiler, call)
        if not _links_libfuzzer(compiler, call):
            return flags
        # clang leaves libFuzzer out together with ASan's runtime.
        for name in ("libclang_rt.fuzzer-x86_64.a", "libclang_rt.fuzzer.a"):
            if os.path.isabs(path := output_of([compiler, f"-print-file-name={name}"]).strip()):
                return [*flags, *tap_link_flags(), *_whole_archive(path), "-lstdc++", "-lm"]
        raise SetupError(f"{compiler} has no libFuzzer. Install libclang-rt-19-dev.")


_COMPARED = ("memcmp", "bcmp", "strcmp", "strncmp", "strcasecmp", "strncasecmp")
_SIZED = ("memcpy", "memmove", "memset", "malloc", "calloc", "realloc")


class _Trace(_OwnRuntime):
    name, runtime, sign = "trace", files.TRACE, "__sanitizer_cov_cfs_init"
    steers = True
    wrapped: tuple[str, ...] = (*_COMPARED, *_SIZED)
    # The trace and taint builds must have the same blocks, so both take one level of optimisation.
    _SHARED = (
        *("-O1", "-fno-lto", "-fno-sanitize=all"),
        *(f"-fno-builtin-{function}" for function in (*_COMPARED, *_SIZED)),
        "-fsanitize-coverage=edge,no-prune,trace-pc-guard,pc-table,control-flow",
        "-fsanitize-coverage=indirect-calls,trace-cmp,trace-gep,trace-div",
        *("-Xclang", "-fsanitize=fuzzer-no-link"),  # which keeps each comparison a branch
    )
    flags = (*_SHARED, "-fno-sanitize-link-runtime")

    def link_flags(self, compiler: str, call: Invocation) -> list[str]:
        flags = super().link_flags(compiler, call)
        if call.links_libfuzzer:  # libFuzzer would take the callbacks for itself
            flags += ("-Xlinker", installed_file(files.HARNESS_MAIN))
        if call.links:
            flags.append(f"-Wl,{','.join(f'--wrap={function}' for function in self.wrapped)}")
        return flags


class _Taint(_Trace):
    name, runtime = "taint", files.TAINT
    needs_bridges = True
    wrapped = tuple(
        f"__dfsw_{function}"
        for function in ("memcpy", "memmove", "memset", "bcmp", "calloc", "read", "pread", "fgets")
    )
    flags = (*_Trace._SHARED, "-fsanitize=dataflow", "-fno-sanitize-ignorelist")

    def compile_flags(self) -> list[str]:
        return [*self.flags, "-mllvm", f"-dfsan-abilist={installed_file(files.TAINT_ABI)}"]


FLAVOURS: dict[str, Flavour] = {
    "plain": Flavour(),
    "fuzz": _Fuzz(),
    **{name: _Stock(oracle) for name, oracle in ORACLES.items() if oracle.flags},
    "light": _Light(),
    "trace": _Trace(),
    "taint": _Taint(),
}
