"""`sidecar build` under real build systems."""

import os
import shutil

import pytest
from support.trees import BUG, source_tree, state_of

from sidecar.execute.builds import inspect_binary
from sidecar.model.build import Driver
from sidecar.project import advice
from sidecar.project.tree import LONG_AGO, copy_tree

COMMANDS = {
    "cmake": ["sh", "-c", "cmake -B build && cmake --build build"],
    "meson": ["meson setup build && ninja -C build"],
    "autotools": ["sh", "-c", "./configure && make"],
    "oss-fuzz": ["build.sh"],
}


@pytest.fixture
def tree(tmp_path):
    return source_tree(tmp_path)


@pytest.mark.parametrize("system", COMMANDS)
def test_each_build_system_gives_builds_that_show_the_bug_in_the_users_file(tree, system):
    if system == "autotools":
        tree.run("autoreconf", "-i")
    (tree.folder / "input").write_bytes(BUG)
    before, builds = state_of(tree.folder), tree.folder.parent / "b"
    without = ["--without", "msan"] * (system != "oss-fuzz")
    said = tree.sidecar("build", "-o", builds, *without, "--", *COMMANDS[system]).stdout
    assert state_of(tree.folder) == before and "Harnesses: whole\n" in said

    shutil.rmtree(builds / "work")  # their libraries lie beside them
    assert inspect_binary(builds / "fuzz/whole").driver is Driver.AFLPP
    tree.run(builds / "fuzz/whole", "input")
    (bug,) = tree.json("check", "-w", builds / "asan/whole", "input", status=1)
    assert (bug["kind"], bug["file"]) == ("heap-buffer-overflow", f"{tree.folder}/lib/record.c")
    if system == "oss-fuzz":
        assert sorted(os.listdir(builds / "msan")) == ["sanitizer", "whole"]
        assert (builds / "msan/sanitizer").read_text() == "memory\n"
        assert inspect_binary(builds / "msan/whole").sanitizers == ("msan",)


def test_a_failure_keeps_the_other_builds_and_a_rebuild_needs_no_arguments(tree):
    script = tree.folder / "steps.sh"
    script.write_text('test "$SANITIZER" != memory || $CC tool.c -lmissing\nmake whole\n')
    done = tree.sidecar("build", "--engine", "libfuzzer", "--", "./steps.sh", status=1)
    assert "cannot find -lmissing" in done.stderr and "package of libmissing" in done.stderr
    builds = tree.folder / "sidecar-build"
    assert (builds / "asan/whole").exists() and not (builds / "msan").exists()

    script.write_text("make whole\n")
    tree.sidecar("build", "--with", "ubsan", "light")
    kinds = {kind: inspect_binary(builds / kind / "whole").kind for kind in ("msan", "light")}
    assert kinds == {"msan": "msan", "light": "light"} and (builds / "ubsan/whole").exists()
    assert inspect_binary(builds / "fuzz/whole").driver is Driver.LIBFUZZER
    assert not list((builds / "work").rglob("sidecar-build"))


def test_wrong_use_and_empty_builds_are_explained(tree):
    assert "sidecar build -- make" in tree.refuses("build")
    assert "sidecar build -- make all" in tree.refuses("build", "make", "all")
    assert "lib is in use" in tree.refuses("build", "-o", "lib", "--", "make")
    assert "nosan is no kind" in tree.refuses("build", "--with", "nosan", "--", "make")
    assert "no runtimes/" in tree.refuses("build", "--libcxx-source", "lib", "--", "make")
    assert not (tree.folder / "sidecar-build").exists()
    assert "Install nomake" in tree.sidecar("build", "--", "nomake", status=1).stderr
    assert "linked no program" in tree.sidecar("build", "--", "true", status=1).stderr


def test_a_path_to_the_tree_and_git_reach_only_the_copy(tree):
    tree.run("git", "init", "-q")
    tree.run("git", "add", ".")
    tree.run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "t")
    before = state_of(tree.folder)
    command = f"git log && git rm -q tool.c && make -C {tree.folder} whole"
    tree.sidecar("build", "-o", "../b", "--without", "msan", "--", command)
    assert state_of(tree.folder) == before


@pytest.mark.quick
def test_a_copy_is_built_afresh_and_keeps_its_links_to_itself(tmp_path):
    source, copy = tmp_path.resolve() / "source", tmp_path / "copy"
    (source / "build/CMakeFiles").mkdir(parents=True)
    for name, content in {"a.c": b"", "a.o": b"\x7fELF", "build/CMakeCache.txt": b""}.items():
        (source / name).write_bytes(content)
    (tmp_path / "common.h").touch()
    (source / "inside.c").symlink_to(source / "a.c")
    (source / "outside.h").symlink_to("../common.h")
    copy_tree(source, copy)
    assert sorted(os.listdir(copy)) == ["a.c", "a.o", "inside.c", "outside.h"]
    assert (copy / "a.o").stat().st_mtime == LONG_AGO < (copy / "a.c").stat().st_mtime
    assert (copy / "inside.c").samefile(copy / "a.c") and (copy / "outside.h").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("log", "remedy"),
    [
        ("a.c:1:10: fatal error: 'zlib.h' file not found\n" + "more\n" * 40, "has zlib.h"),
        ("checking for foo... not found\nsh: 1: ./configure: not found", "autoreconf"),
        ("make: *** No targets specified and no makefile found.  Stop.", "./configure && make"),
        ("a.o: undefined reference to `gtest::Run(std::__1::string)'", "--no-libcxx"),
        ("Scrt1.o: undefined reference to `main'", "$LIB_FUZZING_ENGINE"),
        ("Could NOT find ZLIB (missing: ZLIB_LIBRARY)", "Install ZLIB"),
        ("it broke", "--without asan"),
    ],
)
def test_the_likely_remedy_is_read_from_the_log(log, remedy):
    assert remedy in advice.remedy(log, "asan", others_worked=True, has_libcxx=False)
