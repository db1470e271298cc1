"""Abort helpers in other builds than test_causes.py makes, and in a campaign of older rules."""

import shutil
from pathlib import Path

import pytest
from support.causes import CAUSES, PROGRAMS, check

from sidecar.check import given, version
from sidecar.triage import helpers, names

STOPPING = PROGRAMS["stopping_helpers.c"]


def places(found):
    return sorted((each.bug.function, each.bug.line) for each in found)


def first_inputs(program):
    return [cause.inputs[0] for cause in program.causes]


@pytest.mark.parametrize(
    "name", ["stopping_helpers.c", "reporting_helpers.c", "working_functions.c"]
)
def test_builds_agree_without_the_source(tmp_path, name):
    program, source = PROGRAMS[name], tmp_path / name
    shutil.copy(program.path, source)
    builds = [
        program.compile("clang-19", "msan", tmp_path, "-O0", source=source),
        program.compile("gcc", "asan", tmp_path, "-O2", source=source),
    ]
    source.unlink()
    found = check(builds, first_inputs(program), tmp_path / "out")
    assert places(found) == sorted((each.functions[0], each.line) for each in program.causes)
    assert all(len(each.bug.evidence) == 2 for each in found)


def test_the_source_stands_in_for_missing_types(tmp_path):
    program = PROGRAMS["reporting_helpers.c"]
    build = program.compile("clang-19", "asan", tmp_path, "-gline-tables-only")
    found = check([build], first_inputs(program), tmp_path / "out")
    assert places(found) == sorted((each.functions[0], each.line) for each in program.causes)


def test_a_bug_that_older_rules_merged_keeps_its_id_and_splits(suite, tmp_path, monkeypatch):
    def count_by_name(calls, _symbols):
        return [names.sounds_like_abort_helper(call[0]) for call in calls].index(False)

    builds, inputs = suite.builds(STOPPING.name, "clang-19"), [b"a0", b"b0"]
    with monkeypatch.context() as older:
        older.setattr(helpers, "count_helpers", count_by_name)
        older.setattr(version.signature, "RULES_VERSION", 1)
        older.setattr(given, "RULES_VERSION", 1)
        (merged,) = check(builds, inputs, tmp_path)
    assert merged.bug.function == "give_up"

    ids = {each.bug.function: each.bug.id for each in check(builds, inputs, tmp_path)}
    assert ids.keys() == {"read_width", "read_height"} and ids["read_width"] == merged.bug.id


def test_an_exit_through_a_helper_in_an_msan_harness_is_placed_in_its_caller(programs, tmp_path):
    source = Path(tmp_path, "quits.c")
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        "static void leave(const char *text) { puts(text); exit(3); }\n"
        'static void read_version(int version) { if (version == 57) leave("too new"); }\n'
        "int LLVMFuzzerTestOneInput(const char *data, size_t size) {\n"
        "  if (size) read_version(data[0]);\n  return 0;\n}\n"
    )
    build = programs.build(source, "msan", "-O0", "-fsanitize=fuzzer")
    assert places(check([build], [b"9", b"1"], tmp_path / "out")) == [("read_version", 4)]


def test_a_bare_failure_with_one_caller_keeps_its_name(programs, tmp_path):
    (source := tmp_path / "bare.c").write_text(
        '#include "harness.h"\n'
        "static void unfinished(void) { abort(); }\n"
        "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {\n"
        "  if (size && *data == 'u') unfinished();\n"
        "  return 0;\n"
        "}\n"
    )
    (found,) = check([programs.build(source, "asan", f"-I{CAUSES}")], [b"u"], tmp_path / "out")
    assert found.bug.function == "unfinished"
