"""What an id survives. test_causes.py covers a change of compiler."""

import shutil

import pytest
from support.causes import COMPILERS, PROGRAMS, check

# Two bugs in one function, on equal lines; and bugs that are known by a helper's caller.
EQUAL_LINES, HELPERS = PROGRAMS["equal_lines.c"], PROGRAMS["abort_helper.c"]


def ids(found):
    return {each.inputs: each.bug.id for each in found}


def built_from(program, text, folder, compiler="clang-19"):
    source = folder / "src" / program.name
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text)
    return program.compile(compiler, "asan", folder, source=source)


def without_source(build):
    shutil.rmtree(build.parent / "src")
    return build


def with_lines_before(program, start, count):
    lines = list(program.lines)
    index = next(index for index, line in enumerate(lines) if line.strip().startswith(start))
    lines[index:index] = ["// a remark"] * count
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("at_hand", [True, False], ids=["with source", "without source"])
def test_build_folders_that_spell_a_path_differently_share_their_bugs(suite, tmp_path, at_hand):
    program = PROGRAMS["two_builds.c"]
    (tmp_path / "src").mkdir()
    shutil.copy(program.path, tmp_path / "src")
    builds = [
        program.compile(
            "clang-19", name, tmp_path / f"b.{name}" / "bfd", source=f"../../src/{program.name}"
        )
        for name in ("asan", "msan")
    ]
    if not at_hand:
        shutil.rmtree(tmp_path / "src")
    found = check(builds, program.inputs, tmp_path / "out")
    assert [{each.build for each in one.bug.evidence} for one in found] == [{"asan", "msan"}] * 2
    assert {one.bug.file for one in found} == {str(tmp_path / "src" / program.name)}
    if at_hand:
        assert ids(found) == ids(suite.found(program.name, "clang-19"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
@pytest.mark.parametrize("name", ["abort_helper.c", "accessors.c", "bad_frees.c", "lambdas.cc"])
def test_ids_survive_another_level_of_optimisation(suite, tmp_path, name, compiler, level):
    program = PROGRAMS[name]
    build = program.compile(compiler, "asan", tmp_path, level)
    found = check([build], program.inputs, tmp_path / "out")
    assert ids(found) == ids(suite.found(name, "clang-19"))


@pytest.mark.parametrize(
    ("program", "start"), [(EQUAL_LINES, "int sum"), (HELPERS, "printf")], ids=["equal", "helpers"]
)
def test_with_the_source_ids_survive_new_lines_in_the_function(suite, tmp_path, program, start):
    # Six lines put the first of the equal lines where the second was.
    build = built_from(program, with_lines_before(program, start, 6), tmp_path)
    found = check([build], program.inputs, tmp_path / "out")
    assert ids(found) == ids(suite.found(program.name, "clang-19"))


def test_a_bug_that_moves_to_the_line_of_another_stays_itself(tmp_path):
    before, after = (
        ids(check([built_from(EQUAL_LINES, text, tmp_path)], EQUAL_LINES.inputs, tmp_path / "out"))
        for text in (with_lines_before(EQUAL_LINES, "int sum", count) for count in (0, 6))
    )
    assert len(set(before.values())) == 2 and after == before


@pytest.mark.parametrize("name", ["equal_lines.c", "bad_frees.c"])
def test_without_the_source_ids_survive_a_moved_function_on_any_compiler(tmp_path, name):
    program, seen = PROGRAMS[name], []
    for moved, compiler in enumerate(COMPILERS):
        text = with_lines_before(program, "#include", 7 * moved)
        build = without_source(built_from(program, text, tmp_path / compiler, compiler))
        seen.append(ids(check([build], program.inputs, build.parent / "out")))
    assert len(seen[0]) == len(program.causes) and all(each == seen[0] for each in seen)


def test_a_campaign_keeps_its_ids_when_the_source_goes_or_comes(tmp_path):
    text = EQUAL_LINES.path.read_text()
    for order, steps in enumerate(((True, False), (False, True))):
        seen = []
        for at_hand in steps:
            build = built_from(EQUAL_LINES, text, tmp_path)
            build = build if at_hand else without_source(build)
            seen.append(ids(check([build], EQUAL_LINES.inputs, tmp_path / f"out.{order}")))
        assert seen[0] == seen[1]


def test_a_build_without_debug_information_still_keeps_its_bugs_apart(tmp_path):
    program = PROGRAMS["libc_calls.c"]
    build = program.compile("clang-19", "asan", tmp_path, "-g0", "-O0")
    found = check([build], program.inputs, tmp_path / "out")
    assert [each.bug.function for each in found] == ["handle"] * len(program.causes)
