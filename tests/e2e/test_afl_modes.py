"""The ways in which people run afl-fuzz, each behind `sidecar run`, on the release on PATH."""

import shutil

import pytest
from support.campaigns import afl_fuzz, afl_release
from support.programs import TARGETS
from support.unsaved import SEEDS, assert_tap_found, fuzzers

from sidecar.intake.recording import read_records

BRIEFLY = ("-s", "1", "-E", "600")


@pytest.fixture
def run(shell, programs):
    shell.files("seeds", *SEEDS)

    def run(fuzzer, *ours, build=None, **how):
        build = build or programs.build("unsaved.c", "asan-only")
        return shell.sidecar("run", "-w", build, "--no-spare", *ours, "--", *fuzzer, **how)

    return run


@pytest.mark.parametrize(
    "flags",
    [("-DDEFERRED",), ("-DDEFERRED", "-DSHARED_LOOP")],
    ids=["deferred start", "shared-memory input"],
)
def test_a_target_that_tells_afl_fuzz_how_to_run_it_is_tapped(shell, programs, run, flags):
    done = run(afl_fuzz(programs.build("unsaved.c", "afl", *flags), *BRIEFLY, args=()))
    said = done.stdout + done.stderr
    assert "Deferred forkserver binary detected" in said
    assert ("SHARED MEMORY FUZZING" in said) == ("-DSHARED_LOOP" in flags)
    assert_tap_found(shell)


def test_cmplog_runs_add_no_patterns(shell, programs, run):
    plain = programs.build("unsaved.c", "afl")
    cmplog = programs.build("unsaved.c", "afl", "-O0", env={"AFL_LLVM_CMPLOG": "1"})
    said = run(afl_fuzz(plain, "-c", cmplog, "-l", "2", *BRIEFLY)).stdout
    assert "cmplog forkserver successfully started" in said.lower()
    assert_tap_found(shell)
    # The target has six. Before 4.09c the first CmpLog run cannot be told.
    assert shell.status()["patterns"] <= 6 + (afl_release() < (4, 9))


@pytest.mark.parametrize("compiler", ["afl-clang-fast", "afl-clang-lto"])
def test_edges_past_the_first_65536_make_patterns(shell, programs, run, compiler):
    # Functions that never run come first, and push the target's own edges to the map's end.
    cases = "".join(f"case {number}: w();break;" for number in range(100))
    source = shell.folder / "large.c"
    source.write_text(
        "void w(void) {}\n"
        + "".join(f"void f{n}(int x) {{ switch (x) {{ {cases} }} }}\n" for n in range(660))
        + f'#include "{TARGETS / "unsaved.c"}"\n'
    )
    quickly = ("-O0", "-g0", "-rdynamic")
    plain = programs.build(
        source, "afl", *quickly, compiler=compiler, env={"AFL_DONT_OPTIMIZE": "1"}
    )
    run(afl_fuzz(plain, *BRIEFLY), "--record", "all.rec")

    data = assert_tap_found(shell)
    record = next(r for r in read_records(shell.folder / "all.rec") if r["input"] == data)
    assert not any(record["bitmap"][8 : 65536 // 8]) and any(record["bitmap"][65536 // 8 :])
    assert 65536 < fuzzers(shell.status())["default"]["edges"] < 200_000


@pytest.mark.parametrize("named", [("job/input.dat",), ()], ids=["as an argument", "implicit"])
def test_checks_get_their_own_copy_of_the_file_given_with_f(shell, programs, run, named):
    shell.files("job", b"table")
    plain, asan = (programs.build("tabled.c", kind) for kind in ("afl", "asan-only"))
    args = ("--table=job/0000", *named)
    run(afl_fuzz(plain, "-f", "job/input.dat", *BRIEFLY, args=args), build=asan)
    assert_tap_found(shell)

    (shell.folder / "job" / "input.dat").unlink(missing_ok=True)
    (bug,) = shell.bugs()
    assert "in new_pattern" in shell.run("bash", "-c", bug["reproduce"], status=None).stderr


def test_an_implicit_file_that_checks_would_share_with_the_fuzzer_is_refused(shell, programs):
    shell.files("seeds", *SEEDS)
    plain, asan = (programs.build("tabled.c", kind) for kind in ("afl", "asan-only"))
    fuzzer = afl_fuzz(plain, "-f", shell.folder / "input", args=())
    assert "Pass it as an argument" in shell.refuses("run", "-w", asan, "--", *fuzzer)


def test_a_resumed_campaign_is_tapped_and_its_patterns_stay_seen(shell, programs, run):
    plain = programs.build("unsaved.c", "afl")
    run(afl_fuzz(plain, *BRIEFLY))
    before = shell.status()
    shutil.rmtree(shell.folder / "seeds")
    run(afl_fuzz(plain, "-s", "2", "-E", "1500", seeds="-"))
    after = shell.status()
    assert after["executions"] > before["executions"] + 100
    assert (after["patterns"], after["checked"]) == (before["patterns"], before["checked"])


def test_a_users_library_and_python_mutator_both_keep_working(shell, programs, run):
    (shell.folder / "mine.py").write_text(
        "def init(seed): pass\n"
        "def deinit(): pass\n"
        "def fuzz(data, other, limit): return bytearray(b'1' + data[1:])\n"
        "def post_process(data): return bytes(data[1:] + b'py')\n"
    )
    fixer = programs.build("fixer.c", "plain", "-shared", "-fPIC")
    env = {"AFL_CUSTOM_MUTATOR_LIBRARY": str(fixer), "AFL_PYTHON_MODULE": "mine", "PYTHONPATH": "."}
    run(afl_fuzz(programs.build("unsaved.c", "afl"), *BRIEFLY), env=env)
    data = assert_tap_found(shell)
    assert data.endswith(b"py") and data[-3] == sum(data[:-3]) % 256


def test_mopt_is_refused_before_starting_only_where_afl_fuzz_would_refuse(shell, programs, run):
    plain = programs.build("unsaved.c", "afl")
    if afl_release() < (5, 0):
        refusal = run(afl_fuzz(plain, "-L", "0", *BRIEFLY), status=2).stderr
        assert "MOpt" in refusal and "-L -1" in refusal and "sidecar patch" in refusal
        assert not shell.out.exists()
        run(afl_fuzz(plain, "-L", "-1", *BRIEFLY))
    else:
        run(afl_fuzz(plain, "-L", *BRIEFLY))
    assert_tap_found(shell)


@pytest.mark.parametrize(
    ("abstraction", "found"),
    [
        ("simplify_trace", {"new_pattern"}),
        ("unique_trace", {"new_pattern", "new_counts"}),
        ("coverage_increase", set()),
    ],
)
def test_a_command_with_w_keeps_its_builds_and_its_abstraction(shell, programs, abstraction, found):
    shell.files("seeds", *SEEDS)
    # As AFL++'s manual builds it. Releases without -w do not know the second variable.
    sand = {"AFL_USE_ASAN": "1", "AFL_LLVM_ONLY_FSRV": "1", "AFL_IGNORE_UNKNOWN_ENVS": "1"}
    asan = programs.build("unsaved.c", "afl", env=sand)
    fuzzer = afl_fuzz(programs.build("unsaved.c", "afl"), "-w", asan, *BRIEFLY)
    done = shell.sidecar(
        "run", "--no-spare", "--", *fuzzer, env={"AFL_SAN_ABSTRACTION": abstraction}
    )

    assert "Mistyped" not in done.stdout + done.stderr
    assert "'-w'" not in (shell.out / "default" / "fuzzer_setup").read_text()
    status = shell.status()
    assert status["executions"] >= 500 and status["checked"] >= len(SEEDS)
    assert {bug["function"] for bug in shell.bugs()} == found
    for function in found:
        assert_tap_found(shell, function)


def test_without_coverage_the_saved_inputs_are_checked(shell, programs, run):
    shell.files("seeds", b"1110")
    said = run(afl_fuzz(programs.build("unsaved.c", "plain"), "-n", "-E", "50")).stderr
    assert "only saved inputs" in said
    assert [bug["function"] for bug in shell.bugs()] == ["new_pattern"]
    shell.sidecar("attach", "out", "-w", programs.build("unsaved.c", "asan-only"), "--once")
