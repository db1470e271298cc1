"""Sites: the lines where a sanitizer build calls a check that the plain build lacks."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.bindings.symbolizer import find_symbolizer, look_up_many
from sidecar.model.build import Build
from sidecar.model.crash import Frame
from sidecar.model.errors import SetupError
from sidecar.oracles import ORACLES
from sidecar.triage import names

# Of all that a sanitizer adds, these can report. The rest is its bookkeeping.
_CHECK = re.compile(
    "".join(
        f"(?P<{name}>{each.check_calls})|" for name, each in ORACLES.items() if each.check_calls
    )
    + r"__interceptor_((mem|str|stp|wcs)[a-z]+|v?sn?printf)$"
)
_LEAST_BYTES = 8  # for a check; a plain build with coverage may be no smaller than the other


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    function: str | None
    score: int  # bytes of code that the sanitizers added to its function
    sanitizers: tuple[str, ...]
    columns: tuple[int, ...] = ()  # of its checks


def _checks(build: Build, plain: Elf, in_plain: set[str]) -> Iterator[tuple[int, str, float]]:
    """Yields each check's address, its sanitizer, and its share of its function's growth."""
    elf, sanitizers = Elf(build.path), dict[int, str]()
    for address, _, name in elf.functions:
        if check := _CHECK.match(name):
            word = check.lastgroup or build.sanitizers[0]
            # A leak check hooks the program's own calls, which the plain build makes too.
            is_leak_check = check.lastgroup and ORACLES[word].finds_leaks
            if build.can_show(word) if is_leak_check else name not in in_plain:
                sanitizers.setdefault(address, word)
    starts = [function.address for function in elf.functions]
    by_function = defaultdict(list)
    for address, callee in elf.calls():
        if callee in sanitizers:
            function = elf.functions[bisect.bisect(starts, address) - 1]
            by_function[function].append((address, sanitizers[callee]))
    sizes = {function.name: function.size for function in plain.functions}
    for function, checks in by_function.items():
        share = max((function.size - sizes.get(function.name, 0)) / len(checks), _LEAST_BYTES)
        yield from ((address, sanitizer, share) for address, sanitizer in checks)


def find_sites(plain_path: Path, builds: Sequence[Build]) -> list[Site]:
    """Finds the sites in the executables' own code, the highest score first."""
    if not (symbolizer := find_symbolizer()):
        raise SetupError("llvm-symbolizer was not found, so checks have no lines. Install llvm.")
    plain = Elf(plain_path)
    called = {callee for _, callee in plain.calls()}
    in_plain = {function.name for function in plain.functions if function.address in called}
    scores: defaultdict[tuple[str, str | None], float] = defaultdict(float)
    found: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
    columns: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    functions: dict[tuple[str, int], str | None] = {}
    for build in builds:
        checks = list(_checks(build, plain, in_plain))
        places = look_up_many(symbolizer, [Frame(str(build.path), check[0]) for check in checks])
        for frames, (_, sanitizer, share) in zip(places, checks, strict=False):
            own = next((each for each in frames if each.file and names.is_own(each, ())), None)
            if own and own.file and own.line:
                function = own.function and names.plain_name(own.function)
                function = functions.setdefault((own.file, own.line), function)
                found[own.file, own.line].add(sanitizer)
                columns[own.file, own.line].add(own.column or 0)
                scores[own.file, function] += share
    if not found:
        raise SetupError(
            f"{builds[0].path} has no check with a line that {plain_path} lacks. Build it with -g "
            "and without traps, and the plain one without a sanitizer."
        )
    sites = []
    for place, function in functions.items():
        score, sanitizers = round(scores[place[0], function]), tuple(sorted(found[place]))
        sites.append(Site(*place, function, score, sanitizers, tuple(sorted(columns[place]))))
    return sorted(sites, key=lambda site: (-site.score, site.file, site.line))
