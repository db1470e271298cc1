"""The files of native/ depend on each other one way, by includes and by linker symbols."""

import graphlib
import platform
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from support.programs import tool

NATIVE = Path(__file__).parents[2] / "native"
FOLDERS = sorted({path.parent.name for path in NATIVE.glob("*/*.[ch]")})
X86 = platform.machine() == "x86_64"
OTHERS = (
    "tap/kernel_neon.c|snapshot/absent.c" if X86 else r"tap/kernel_avx2.c|snapshot/(?!absent).*"
)
FLAGS = ["-D_GNU_SOURCE", "-fno-builtin", "-pipe", f"-I{NATIVE}", *(["-mavx2"] if X86 else [])]


def unit(path):
    """Names a file in the graph. x.c and x.h count as one, as do kernel.c and its variants."""
    return f"{path.parent.name}/{re.sub(r'^kernel_.*', 'kernel', path.stem)}"


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """Maps each unit to the other units that it includes or takes a symbol from."""
    graph = defaultdict(set)
    for path in NATIVE.glob("*/*.[ch]"):
        names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        graph[unit(path)] |= {unit(NATIVE / n if "/" in n else path.parent / n) for n in names}

    defined, needed = defaultdict(set), defaultdict(set)
    for folder in FOLDERS:
        sources = [
            path
            for path in (NATIVE / folder).glob("*.c")
            if not re.fullmatch(OTHERS, f"{folder}/{path.name}")
        ]
        if not sources:
            continue
        out = tmp_path_factory.mktemp(folder)
        subprocess.run([tool("cc"), "-c", *FLAGS, *sources], cwd=out, check=True)
        listing = subprocess.check_output([tool("nm"), "-gPA", *out.iterdir()], text=True)
        for stem, name, kind in re.findall(r"(\w+)\.o: (\S+) (\w)", listing):
            owner = unit(Path(folder, stem))
            if kind in "Uvw":
                needed[owner].add(name)
            else:
                defined[name].add(owner)

    for user, names in needed.items():
        folder = user.partition("/")[0]
        for name in names:
            # A libc function that a folder replaces, such as malloc, is libc's own for the others.
            graph[user] |= {
                owner
                for owner in defined[name]
                if owner.startswith(f"{folder}/") or name.startswith(("sc_", "sidecar_"))
            }
    return {user: used - {user} for user, used in graph.items()}


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_file_depends_on_itself(uses, folder):
    graph = {user: used for user, used in uses.items() if user.startswith(f"{folder}/")}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"Each of these uses the next: {' -> '.join(reversed(error.args[1]))}")


def test_the_shim_needs_nothing_from_the_search(uses):
    needs = {each for user, used in uses.items() if user.startswith("shim/") for each in used}
    assert {each.partition("/")[0] for each in needs} == {"common", "shim", "snapshot"}
