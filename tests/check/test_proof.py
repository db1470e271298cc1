"""A build that checks nothing, or another program, is doubted. No build of the right one is."""

import re

import pytest
from support.checking import LIBFUZZER, OWN_MAIN, Bench

from sidecar.check.program import key_of
from sidecar.model.target import Target
from sidecar.model.work import Input

_MAIN = """
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
static volatile int sink;
__attribute__((noinline)) void decode(int byte) { sink = byte; }
int main(int argc, char **argv) { %s }
"""
_READS = 'int byte = fgetc(fopen(argv[1], "r"));'


@pytest.fixture
def prove(tmp_path):
    def prove(build, plain=None, args=("@@",), samples=(b"a", b"b"), **settings):
        target = Target(args, plain=plain and str(plain), directory=str(tmp_path))
        with Bench(build, tmp_path, target, **settings) as bench:
            inputs = [Input(data, "test") for data in samples]
            return bench.checker.prove(inputs, bench.executors.workspace)

    return prove


@pytest.fixture
def main(programs, tmp_path):
    def main(body, kind="asan-only"):
        (source := tmp_path / "main.c").write_text(_MAIN % body)
        return programs.build(source, kind)

    return main


def test_a_build_that_never_reads_its_input_is_named_with_its_last_words(programs, prove, tmp_path):
    build = programs.build("picky.c", "asan-only", "-DFILES")
    proven = prove(build)
    assert proven.reads_nothing and 'status 1, saying "no table"' in proven.doubt
    assert str(tmp_path) in proven.doubt
    assert prove(build, proof=False).doubt is None


def test_a_file_that_is_only_opened_is_not_read_and_one_that_is_mapped_is(main, prove):
    build = main(
        "struct stat about; int fd = open(argv[1], O_RDONLY); fstat(fd, &about);"
        "if (argc == 2 && about.st_size > 100) decode(*(char *)mmap(0, 1, PROT_READ, 2, fd, 0));"
    )
    assert prove(build).doubt is None
    assert prove(build, args=("@@", "only-open")).reads_nothing
    assert "standard input" in prove(build, args=()).doubt


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f'{_READS} if (!getenv("TABLE")) return 0; decode(byte);', "stops before.*decode"),
        (f'{_READS} decode(byte); fputs("no table", stderr); return 3;', "status 3.*no table"),
    ],
    ids=["by-function", "by-status"],
)
def test_a_build_that_stops_early_where_the_fuzzed_binary_goes_on_is_doubted(
    main, prove, body, words
):
    proven = prove(main(body), main(f"{_READS} decode(byte);", "afl"))
    assert re.search(words, proven.doubt) and not proven.reads_nothing


def test_a_build_that_ends_for_want_of_a_file_is_doubted_unless_it_does_without(
    programs, main, prove, tmp_path
):
    needs = main(f'{_READS} if (!fopen("table", "r")) return 0; decode(byte);')
    harness = programs.build("picky.c", "asan-only", *LIBFUZZER, "-DFILES")
    assert "does not find table" in prove(needs).doubt
    assert "does not find data/table" in prove(harness).doubt
    assert prove(main(f'{_READS} sink = !fopen("optional", "r"); decode(byte);')).doubt is None
    (tmp_path / "table").touch()
    assert prove(needs).doubt is None


def test_a_build_of_another_program_is_doubted(programs, prove):
    doubt = prove(programs.build("odd.c", "asan"), programs.build("picky.c", "afl")).doubt
    assert "another program" in doubt and "odd.asan" in doubt and "picky.afl" in doubt


@pytest.mark.parametrize(
    ("build", "plain"),
    [
        (("odd.c", "asan"), ("odd.c", "afl", "-O3")),
        (("odd.c", "asan", *LIBFUZZER), ("odd.c", "afl", "-DLOOP")),
        (("odd.c", "msan", *OWN_MAIN), ("odd.c", "libfuzzer", "-O0")),
        (("odd.c", "asan-only", "-O2", "-g0"), ("odd.c", "plain", "-O0", "-no-pie")),
        (("odd.c", "asan"), ("odd.c", "plain", "-s")),
        (("initialized.cc", "asan", *LIBFUZZER), ("initialized.cc", "libfuzzer", "-O0")),
    ],
    ids=["O3", "loop", "libfuzzer", "no-lines", "stripped", "c++"],
)
def test_a_build_of_the_same_program_is_not_doubted(programs, prove, build, plain):
    proven = prove(programs.build(*build), programs.build(*plain), samples=(b"a", b"G", b"H"))
    assert proven.has_finished and proven.doubt is None


@pytest.mark.quick
@pytest.mark.parametrize(
    "name",
    [
        "parse.isra.0",
        "_ZL5parsePKhm",
        "_ZNK3doc6Reader5parseIiEEvT_",
        "void doc::Reader::parse<int>(int) const",
        "_ZN4tiny5parse17h0123456789abcdefE",
        "tiny::parse::h0123456789abcdef",
        "_RNvCsgXyZ123abc_4tiny5parse",
    ],
)
def test_every_spelling_of_a_function_has_one_bare_name(name):
    assert key_of(name) == "parse"
