"""A sanitizer is one file."""

import ast
import shutil
import sys
from pathlib import Path

import pytest

import sidecar.oracles
from sidecar.oracles import ORACLES

SOURCE = Path(sidecar.oracles.__file__).parents[1]

NEW_ORACLE = """
from sidecar.oracles.base import Oracle

class Nsan(Oracle):
    name, title, tool, rank = "nsan", "NSan", "NewSanitizer", 50
    flags = ("-DNEW_SANITIZER",)
    forced = {"halt_on_error": "1"}

ORACLE = Nsan()
"""
# It reports only if it was given its options, and where the shim asks a runtime to.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef NEW_SANITIZER
static long reports = 2;
void __nsan_init(void) {}
void __sanitizer_set_report_fd(void *fd) { reports = (long)fd; }
int main(void) {
  if (getchar() != 'X' || !strstr(getenv("NSAN_OPTIONS"), "halt_on_error=1")) return 0;
  dprintf(reports, "==1==ERROR: NewSanitizer: odd-value\nSUMMARY: NewSanitizer: odd-value here\n");
  return 1;
}
#endif
"""


@pytest.mark.quick
def test_no_other_file_names_a_sanitizer_in_its_code():
    words = {word for oracle in ORACLES.values() for word in (oracle.name, oracle.variable)}
    found = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for path in SOURCE.rglob("*.py")
        if path.parent.name != "oracles"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in words
    ]
    assert not found


def test_one_new_file_is_enough_to_build_detect_run_and_report(shell):
    copy = shell.folder / "lib" / "sidecar"
    for root in sidecar.__path__:
        shutil.copytree(root, copy, dirs_exist_ok=True)
    (copy / "oracles" / "nsan.py").write_text(NEW_ORACLE)
    (shell.folder / "t.c").write_text(PROGRAM)

    def run(entry, *words, **how):
        # Ahead of the finder of an editable install.
        first = "import sys; sys.meta_path.sort(key=lambda f: not isinstance(f, type))"
        module, _, function = entry.rpartition(".")
        program = f"{first}; sys.path[:0] = ['lib']; import {module} as m; sys.exit(m.{function}())"
        return shell.run(sys.executable, "-c", program, *words, **how).stdout

    run("sidecar.toolchain.wrapper.cc", "t.c", "-o", "t", env={"SIDECAR_BUILD": "nsan"})
    inputs = shell.files("in", b"fine", b"X")
    said = run("sidecar.cli.main.main", "check", "-w", "./t", "--json", inputs, status=1)
    assert '"sanitizer": "nsan"' in said and '"kind": "odd-value"' in said
