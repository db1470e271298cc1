"""What a build's files say of the program in it, so that two builds of one can be recognised."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import xxhash

from sidecar.bindings.elf import Elf, Function
from sidecar.check.symbols import BuildSymbols
from sidecar.model.crash import Frame, Outline
from sidecar.oracles import ORACLES
from sidecar.triage.names import ENTRIES, short_name

_SHARED_NAMES = {*ENTRIES, "LLVMFuzzerInitialize"}  # which say nothing about a program
_RUNTIME = re.compile(
    rf"_(?![ZR])|_Z[A-Z]*(St|S[abios]|n[wa]|d[la]|\d+(__|fuzzer[^a-z_]|(std|core|alloc)\d))"
    rf"|_R.*?Cs\w+?_\d+(std|core|alloc)|({'|'.join(ORACLES)}|sancov|afl)[._]|LLVMFuzzer(Mut|Run)"
    r"|(de)?register_tm_clones|frame_dummy|atexit|call_weak_fn|_ZL?\d+((un)?poison|scanf|printf)_"
)
_FEW = 400  # functions, which are worth a question to the symbolizer each
_SMALL, _SAMPLES = 32, 400  # in a program of so few, so many addresses are asked for inlined ones
_OUTLINE_NAMES = 64


def key_of(name: str) -> str:
    """Returns a function's bare name, which is all that compilers and their options agree on."""
    if not name.startswith(("_Z", "_R")):
        return short_name(name)
    # A mangled name is a row of words, each after its length. Their parameters follow.
    last, rest = name, re.sub(r"^_Z[A-Z]*|^_R.*?Cs\w+?_", "", name)
    while length := re.match(r"L?(\d{1,4})", rest):
        word, rest = rest[length.end() :][: int(length[1])], rest[length.end() + int(length[1]) :]
        last = last if re.fullmatch("h[0-9a-f]{16}", word) else word
        if name.startswith("_Z") and not name.startswith("_ZN"):
            break
    return last


class Program:
    """The own functions of an executable and its libraries, by their bare names."""

    def __init__(self, files: Sequence[Path], symbols: BuildSymbols) -> None:
        self.functions: dict[Path, dict[int, str]] = {}  # as execute.observer takes them
        self.inlined: dict[str, set[str]] = {}  # by the function that holds them
        self.sources: set[str] = set()  # the base names that were met
        self.entry_file: str | None = None
        self._symbols = symbols
        for file in files:
            with contextlib.suppress(OSError, ValueError):
                self._read(file, Elf(file))
        self.defined = {name for each in self.functions.values() for name in each.values()}
        self.is_small = len(self.defined) <= _SMALL  # so that `sources` has them all
        self.names = self.with_inlined(self.defined)

    def with_inlined(self, names: Collection[str]) -> set[str]:
        inlined = (name for holder in names for name in self.inlined.get(holder, ()))
        return {*names, *inlined} - _SHARED_NAMES

    def _read(self, file: Path, elf: Elf) -> None:
        def look(address: int) -> list[Frame]:
            frames = self._symbols.peek(Frame(str(file), address))
            self.sources.update(os.path.basename(frame.file or "") for frame in frames)
            return frames

        entries = (look(at) for name in ENTRIES if (at := elf.symbols.get(name)))
        self.entry_file = self.entry_file or next((f[-1].file for f in entries if f), None)
        # An interceptor has its own name, and that of the function of libc.
        foreign = {each.address for each in elf.functions if _RUNTIME.match(each.name)}
        own = [each for each in elf.functions if each.size and each.address not in foreign]
        if len(own) <= _FEW and self.entry_file:
            own = [each for each in own if look(each.address)] or own
        first = elf.first_address
        self.functions[file] = {each.address - first: key_of(each.name) for each in own}
        for function, address in _samples(own) if len(own) <= _SMALL and self.entry_file else ():
            names = (key_of(frame.function) for frame in look(address) if frame.function)
            self.inlined.setdefault(key_of(function.name), set()).update(names)

    def outline(self, content: str) -> Outline:
        hashes = sorted(xxhash.xxh32_hexdigest(os.fsencode(name)) for name in self.names)
        entry_file = self.entry_file and os.path.basename(self.entry_file)
        return Outline(content, entry_file, tuple(hashes[:_OUTLINE_NAMES]))


def _samples(functions: Sequence[Function]) -> Iterable[tuple[Function, int]]:
    step = max(sum(each.size for each in functions) // _SAMPLES, 12)
    return ((f, at) for f in functions for at in range(f.address, f.address + f.size, step))


def overlap(ours: Collection[str], theirs: Collection[str]) -> float:
    """Returns the share of the smaller set that the other has too; 0 if either is empty."""
    return len({*ours} & {*theirs}) / max(min(len(ours), len(theirs)), 1)


def have_like_functions(first: Outline, second: Outline) -> bool:
    # Each holds a program's hashes up to some bound, and they compare only below both.
    both = first.functions, second.functions
    bound = min((each[-1] for each in both if len(each) == _OUTLINE_NAMES), default="g")
    ours, theirs = ([name for name in each if name <= bound] for each in both)
    return not ours or not theirs or overlap(ours, theirs) >= 0.5
