"""Each program in tests/causes gives exactly one bug for each of its causes."""

from pathlib import Path

import pytest
from support.causes import COMPILERS, PROGRAMS, check, label

CASES = [(name, each) for name in PROGRAMS for each in COMPILERS if PROGRAMS[name].builds(each)]


def bugs_by_cause(suite, name, compiler):
    """A bug is matched with its cause by nothing but the inputs that reached it."""
    program, found = PROGRAMS[name], suite.found(name, compiler)
    causes = [cause for cause in program.causes if cause.builds & {*program.builds(compiler)}]
    wanted = [sorted(map(label, cause.inputs)) for cause in causes]
    told = "\n".join(f"{each.bug.title} at {each.bug.place}: {set(each.inputs)}" for each in found)
    assert sorted(sorted(each.inputs) for each in found) == sorted(wanted), told
    by_inputs = {each.inputs: each.bug for each in found}
    return {cause: by_inputs[frozenset(map(label, cause.inputs))] for cause in causes}


def is_named(bug, cause, compiler):
    """gcc's debug information gives a function of internal linkage no scope."""
    if compiler == "gcc" and any(name.endswith(f"::{bug.function}") for name in cause.functions):
        return True
    return bug.function in cause.functions


def test_the_suite_has_thirty_programs_and_several_inputs_for_each_cause():
    assert len(PROGRAMS) >= 30
    for program in PROGRAMS.values():
        assert program.causes and all(len(cause.inputs) > 1 for cause in program.causes)


@pytest.mark.parametrize(("name", "compiler"), CASES)
def test_each_cause_is_one_bug(suite, name, compiler):
    for cause, bug in bugs_by_cause(suite, name, compiler).items():
        assert bug.lead.kind in cause.kinds and not bug.cause, bug.why
        assert is_named(bug, cause, compiler), bug.function
        assert (Path(bug.file).name, bug.state) == (name, "open")
        if cause.where == "called here":
            assert cause.line in [frame.line for frame in bug.lead.stacks[0].frames if frame.own]
        elif cause.where != "anywhere":
            assert bug.line == cause.line
        reporting = {evidence.build for evidence in bug.evidence}
        assert reporting >= cause.builds & {*PROGRAMS[name].builds(compiler)}
        assert all(evidence.report.stat().st_size for evidence in bug.evidence)


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_compiler_gives_a_cause_the_same_id(suite, name):
    bugs = {compiler: bugs_by_cause(suite, name, compiler) for compiler in COMPILERS}
    for cause in PROGRAMS[name].causes:
        ids = {compiler: found[cause].id for compiler, found in bugs.items() if cause in found}
        assert len(set(ids.values())) == 1, f"line {cause.line}: {ids}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_inputs_that_share_a_child_give_the_same_bugs(suite, name, tmp_path):
    alone = {each.bug.id for each in suite.found(name, "clang-19")}
    builds, inputs = suite.builds(name, "clang-19"), PROGRAMS[name].inputs[::-1]
    assert {each.bug.id for each in check(builds, inputs, tmp_path, reuse=True)} == alone


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_sidecar_cc_keeps_the_optimiser_from_merging_bugs(programs, tmp_path, compiler):
    program = PROGRAMS["abort_helper.c"]
    how = {"SIDECAR_BUILD": "asan", "SIDECAR_CC": compiler}
    build = programs.build(program.path, "plain", "-O2", compiler="sidecar-cc", env=how)
    found = check([build], program.inputs, tmp_path)
    assert sorted(each.bug.line for each in found) == [cause.line for cause in program.causes]
