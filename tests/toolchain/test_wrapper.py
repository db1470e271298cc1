"""sidecar-cc and sidecar-c++, by hand and under real build systems."""

import shutil
import sys

import pytest
from support.programs import TARGETS

from sidecar.execute.builds import inspect_binary

CONFIGURE_AC = """\
AC_INIT([quiet], [1])
AC_CONFIG_HEADERS([config.h])
AC_PROG_CC
AC_FUNC_MMAP
AC_CHECK_FUNCS([crypt xdr_int])
AC_RUN_IFELSE([AC_LANG_PROGRAM([#include <stdlib.h>], [char *volatile p = malloc(9); p = 0;])],
  [AC_DEFINE([LEAK_PASSES], [1], [A probe may leak.])])
AC_CHECK_LIB([helper], [helper])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
MAKEFILE_IN = """\
t: quiet.c table.h
\t@CC@ @CFLAGS@ -Werror -D_FORTIFY_SOURCE=2 -fomit-frame-pointer -s quiet.c -o t
table.h: generate.c
\t@CC@ generate.c -o generate && ./generate > table.h
"""
LEAKS = "#include <stdlib.h>\nint main(void) { char *volatile p = malloc(9); p = 0; }\n"
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.22)
project(quiet C CXX)
include(CheckCSourceRuns)
include(CheckFunctionExists)
file(READ generate.c leaks)
check_c_source_runs("${leaks}" LEAK_PASSES)
check_function_exists(xdr_int ONLY_IN_RUNTIME)
file(WRITE ${CMAKE_BINARY_DIR}/answers "${LEAK_PASSES}/${ONLY_IN_RUNTIME}")
add_library(shared SHARED generate.c)
target_link_options(shared PRIVATE -Wl,--no-undefined)
add_executable(t quiet.c)
"""


@pytest.fixture
def project(shell):
    for name in ("quiet.c", "drive.h"):
        shutil.copy(TARGETS / name, shell.folder)
    (shell.folder / "generate.c").write_text(LEAKS)
    shell.files("inputs", b"Heed", b"Meed", b"Ueed")
    return shell.folder


def found_by(shell, build):
    bugs = shell.json("check", "-w", build, "inputs", "--", "@@", status=1)
    assert all(bug["line"] for bug in bugs)
    return {bug["function"] for bug in bugs}


def test_autoconf_gives_the_plain_builds_answers(shell, project):
    (project / "configure.ac").write_text(CONFIGURE_AC)
    (project / "Makefile.in").write_text(MAKEFILE_IN)
    (project / "helper.c").write_text("int helper(int *p) { return *p + 1; }\n")
    for name in ("config.guess", "config.sub"):
        shutil.copy(f"/usr/share/misc/{name}", project)
    shell.run("sh", "-c", "autoheader && autoconf")
    answers = {}
    for build in ("", "asan"):
        env = {"SIDECAR_BUILD": build, "CC": "sidecar-cc", "LDFLAGS": "-L."}
        shell.run(
            "sh", "-c", "$CC -c helper.c && ar rc libhelper.a helper.o && ./configure", env=env
        )
        answers[build] = (project / "config.h").read_text()
    assert answers["asan"] == answers[""]
    assert all(f"#define {name} 1" in answers[""] for name in ("LEAK_PASSES", "HAVE_LIBHELPER"))

    shell.run("make", env=env)
    assert found_by(shell, "t") == {"overflow", "wrap"}
    assert "LeakSanitizer" in shell.run("./generate", env=env, status=None).stderr


@pytest.mark.parametrize(
    ("build", "bugs"), [("asan", {"overflow", "wrap"}), ("msan", {"uninitialised"})]
)
def test_cmake_gives_the_plain_builds_answers(shell, project, build, bugs):
    (project / "CMakeLists.txt").write_text(CMAKE_LISTS)
    env = {"SIDECAR_BUILD": build, "CC": "sidecar-cc", "CXX": "sidecar-c++"}
    shell.run("cmake", "-B", "b", "-DCMAKE_BUILD_TYPE=Release", env=env)
    shell.run("cmake", "--build", "b", env=env)
    assert (project / "b" / "answers").read_text() == "1/"
    assert found_by(shell, "b/t") == bugs


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_the_compiler_can_be_chosen_and_takes_a_response_file(shell, project, compiler):
    (project / "flags").write_text("-c 'quiet.c'\r\n-Werror\r\n")
    env = {"SIDECAR_BUILD": "ubsan", "SIDECAR_CC": compiler}
    assert shell.run("sidecar-cc", "@flags", env=env).stderr == ""
    assert shell.run("sidecar-cc", "quiet.o", "-Werror", "-o", "t", env=env).stderr == ""
    assert inspect_binary(project / "t").sanitizers == ("ubsan",)
    assert found_by(shell, "t") == {"wrap"}


@pytest.mark.parametrize("question", ["--version", "-v", "-dumpmachine", "-print-prog-name=ld"])
def test_a_question_gets_the_compilers_own_answer(shell, question):
    ours = shell.run("sidecar-cc", question, env={"SIDECAR_BUILD": "asan"})
    theirs = shell.run("clang-19", question)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"SIDECAR_BUILD": "address"}, "one of plain, fuzz, asan"),
        ({"SIDECAR_CC": "absent-cc"}, "absent-cc cannot be run"),
        ({"SIDECAR_CC": "sidecar-cc"}, "real compiler"),
    ],
)
def test_a_bad_setting_gets_one_line(shell, project, env, expected):
    said = shell.run("sidecar-cc", "quiet.c", env=env, status=2).stderr
    assert expected in said and said.count("\n") == 1


def test_the_wrapper_imports_only_the_standard_library(shell):
    code = (
        "import sys; old = {*sys.modules}; import sidecar.toolchain.wrapper; "
        "print(*{*sys.modules} - old)"
    )
    imported = {
        name.partition(".")[0] for name in shell.run(sys.executable, "-c", code).stdout.split()
    }
    assert imported - sys.stdlib_module_names == {"sidecar"}


FUZZ = {"SIDECAR_BUILD": "fuzz", "AFL_QUIET": "1"}


@pytest.mark.parametrize("cc", ["sidecar-cc", "sidecar-c++"])
def test_a_fuzz_build_links_libraries_and_drops_the_projects_own_sanitizers(shell, cc):
    (shell.folder / "add.c").write_text("int add(int a, int b) { return a + b; }\n")
    (shell.folder / "t.c").write_text(
        "int add(int, int);\nint main(int n, char **v) { return add(n, 2147483647) > 0; }\n"
    )
    own = (
        "-Werror",
        "-Wno-deprecated",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    )
    shell.run(cc, *own, "-fPIC", "-shared", "add.c", "-o", "libadd.so", env=FUZZ)
    shell.run(cc, *own, "-c", "t.c", env=FUZZ)
    shell.run(cc, *own, "t.o", "./libadd.so", "-o", "t", env=FUZZ)
    assert not shell.run("./t").stderr
    assert b"__ubsan_handle_add_overflow_minimal" in (shell.folder / "libadd.so").read_bytes()
    assert b"__AFL_SHM_ID" in (shell.folder / "t").read_bytes()
    assert "SIDECAR_BUILD=fuzz" in shell.refuses("check", "-w", "./t", "t.c")


@pytest.mark.parametrize(
    "own", ["static int abs(int x) { return 7; }", "int abs(int x) { return 7; }"]
)
def test_a_fuzz_build_keeps_a_programs_own_abs(shell, own):
    (shell.folder / "t.c").write_text(f"{own}\nint main(void) {{ return abs(-1); }}\n")
    strict = ["-std=c89", "-pedantic-errors", "-Wall", "-Werror", "-fno-builtin"]
    shell.run("sidecar-cc", *strict, "t.c", "-o", "t", env=FUZZ)
    shell.run("./t", status=7)


def test_a_fuzz_build_needs_clang(shell, project):
    done = shell.run("sidecar-cc", "quiet.c", env=FUZZ | {"SIDECAR_CC": "gcc"}, status=2)
    assert "needs clang" in done.stderr and "afl-clang-fast" in done.stderr


def test_a_fuzz_build_is_for_one_fuzzer_throughout(shell, project):
    link = ("sidecar-c++", "-fsanitize=fuzzer", "quiet.o", "-o", "t")
    shell.run("sidecar-cc", "-DHARNESS", "-c", "quiet.c", env=FUZZ)
    assert "SIDECAR_CC=afl-clang-fast" in shell.run(*link, env=FUZZ, status=2).stderr
    shell.run(*link, env=FUZZ | {"SIDECAR_CC": "afl-clang-fast"})
    shell.run("sidecar-cc", "-DHARNESS", "-fsanitize=fuzzer-no-link", "-c", "quiet.c", env=FUZZ)
    shell.run(*link, env=FUZZ)
    assert "Done 10 runs" in shell.run("./t", "-runs=10").stderr
