"""What a compiler's command line is about to do. Imports little, for sidecar-cc's sake."""

import os

_STOPS_EARLY = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--analyze"}
_NOT_A_PROGRAM = {"-shared", "--shared", "-nostdlib"}
_TAKES_VALUE = {
    *("-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-include", "-isystem"),
    *("-target", "--sysroot", "-Xlinker", "-Xclang", "-mllvm"),
}
# Where CMake and Meson try things out. Autoconf goes by the file's name.
_PROBE_FOLDERS = ("/CMakeFiles/CMakeTmp", "/CMakeFiles/CMakeScratch/", "/meson-private")


def _expanded(words: list[str]) -> list[str]:
    """With the contents of response files."""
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
        self._all = _expanded(words)
        self._inputs = [
            word
            for before, word in zip(["", *self._all], self._all, strict=False)
            if before not in _TAKES_VALUE and (word == "-" or not word.startswith("-"))
        ]
        self._sanitizers: set[str] = set()
        for word in self._all:
            flag, _, names = word.partition("=")
            if flag == "-fsanitize":
                self._sanitizers.update(names.split(","))
            elif flag == "-fno-sanitize":
                self._sanitizers -= self._sanitizers if names == "all" else {*names.split(",")}

    @property
    def has_inputs(self) -> bool:
        """False for a question such as --version."""
        return bool(self._inputs)

    @property
    def is_probe(self) -> bool:
        """Whether a build system is finding out what the compiler and the host can do."""
        names = [os.path.basename(word) for word in self._inputs]
        if any(
            name.startswith(("conftest", "CMakeCCompilerId", "CMakeCXXCompilerId"))
            for name in names
        ):
            return True
        return any(part in path for path in (os.getcwd(), *self._inputs) for part in _PROBE_FOLDERS)

    @property
    def machine_flags(self) -> list[str]:
        """Those that choose another processor."""
        return [
            word
            for before, word in zip(["", *self._all], self._all, strict=False)
            if "-target" in (before, word) or word.startswith(("--target=", "-m32", "-mx32"))
        ]

    @property
    def links(self) -> bool:
        headers = all(word.endswith((".h", ".hh", ".hpp", ".hxx")) for word in self._inputs)
        return not headers and _STOPS_EARLY.isdisjoint(self._all) and "-r" not in self._all

    @property
    def links_program(self) -> bool:
        return self.links and _NOT_A_PROGRAM.isdisjoint(self._all)

    @property
    def is_static(self) -> bool:
        return "-static" in self._all or "-static-pie" in self._all

    @property
    def uses_libfuzzer(self) -> bool:
        return not self._sanitizers.isdisjoint(("fuzzer", "fuzzer-no-link"))

    @property
    def links_libfuzzer(self) -> bool:
        return self.links_program and "fuzzer" in self._sanitizers
