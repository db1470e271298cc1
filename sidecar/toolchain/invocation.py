"""What a compiler's command line is about to do. Imports little, for sidecar-cc's sake."""

import os

_STOPS_EARLY = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--analyze"}
_NOT_A_PROGRAM = {"-shared", "--shared", "-nostdlib"}
_LIBFUZZER = {"fuzzer", "fuzzer-no-link"}
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP")
_TAKES_VALUE = {
    *("-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-include", "-isystem"),
    *("-target", "--sysroot", "-Xlinker", "-Xclang", "-mllvm", "-stdlib++-isystem"),
}
# Where CMake and Meson try things out. Autoconf goes by the file's name.
_PROBE_FOLDERS = ("/CMakeFiles/CMakeTmp", "/CMakeFiles/CMakeScratch/", "/meson-private")
_PROBE_FILES = ("conftest", "CMakeCCompilerId", "CMakeCXXCompilerId")


def _expanded(words: list[str]) -> list[str]:
    """Replaces each @FILE with the words in that response file."""
    expanded: list[str] = []
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            import shlex

            with open(word[1:], encoding="utf-8-sig", errors="replace") as file:
                text = file.read()
            try:
                expanded += shlex.split(text)
            except ValueError:  # the compiler will complain
                expanded += text.split()
        else:
            expanded.append(word)
    return expanded


class Invocation:
    def __init__(self, words: list[str]) -> None:
        self.words = words
        expanded = _expanded(words)
        self.inputs: list[str] = []  # none in a question such as --version
        self.machine_flags: list[str] = []  # those that choose another processor
        sanitizers: set[str] = set()
        for before, word in zip(["", *expanded], expanded, strict=False):
            if before not in _TAKES_VALUE and (word == "-" or not word.startswith("-")):
                self.inputs.append(word)
            if "-target" in (before, word) or word.startswith(("--target=", "-m32", "-mx32")):
                self.machine_flags.append(word)
            flag, _, names = word.partition("=")
            if flag == "-fsanitize":
                sanitizers.update(names.split(","))
            elif flag == "-fno-sanitize":
                sanitizers -= sanitizers if names == "all" else {*names.split(",")}

        headers = all(word.endswith((".h", ".hh", ".hpp", ".hxx")) for word in self.inputs)
        self.links = not headers and _STOPS_EARLY.isdisjoint(expanded) and "-r" not in expanded
        self.links_program = self.links and _NOT_A_PROGRAM.isdisjoint(expanded)
        self.compiles_c = "-E" not in expanded and any(word.endswith(".c") for word in self.inputs)
        self.compiles_cxx = "c++" in expanded or any(
            word.endswith(_CXX_SUFFIXES) for word in self.inputs
        )
        self.is_static = "-static" in expanded or "-static-pie" in expanded
        self.sanitizers = sorted(sanitizers - _LIBFUZZER)
        self.uses_libfuzzer = not sanitizers.isdisjoint(_LIBFUZZER)
        self.links_libfuzzer = self.links_program and "fuzzer" in sanitizers

    @property
    def is_probe(self) -> bool:
        """Whether a build system is finding out what the compiler and the host can do."""
        if any(os.path.basename(word).startswith(_PROBE_FILES) for word in self.inputs):
            return True
        return any(part in path for path in (os.getcwd(), *self.inputs) for part in _PROBE_FOLDERS)
