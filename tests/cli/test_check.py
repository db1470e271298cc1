"""sidecar check, through the real command."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.checking import LIBFUZZER, OWN_MAIN, processes_of
from support.waiting import wait_for


@pytest.fixture
def asan(programs):
    return programs.build("faults.c", "asan")


def test_clean_inputs_exit_0_and_leave_nothing(shell, asan):
    shell.files("inputs", b".", b"x", b"t", b"")
    (shell.folder / "tmp").mkdir()
    done = shell.sidecar("check", "-w", asan, "inputs", env={"TMPDIR": str(shell.folder / "tmp")})
    assert done.stdout == "4 inputs checked, 0 bugs.\n"
    assert done.stderr == ""
    assert sorted(os.listdir(shell.folder)) == ["inputs", "tmp"]
    assert not os.listdir(shell.folder / "tmp")


def test_a_bug_exits_1_and_shows_its_report_and_a_command_that_repeats_it(shell, asan):
    shell.files("inputs", b"H")
    output = shell.sidecar("check", "-w", asan, "inputs/0000", "--", "@@", status=1).stdout
    assert "heap-buffer-overflow in overflow" in output
    assert "block[10] = 1;" in output
    assert output.endswith("1 input checked, 1 bug.\n")
    command = output.partition("Reproduce:")[2].partition("\n")[0]
    assert "heap-buffer-overflow" in shell.run("bash", "-c", command, status=1).stderr


def test_each_build_gets_each_input_of_files_and_folders(shell, programs, asan):
    shell.files("corpus", b"O", b"Oo", *[b"."] * 70)
    shell.files("corpus/deeper", b"M", b"L")
    shell.files("corpus/.state", b"S")
    shell.files("single", b"U")
    msan = programs.build("faults.c", "msan", *LIBFUZZER)
    bugs = shell.json("check", "-w", asan, "-w", msan, "corpus", "single/0000", status=1)
    assert {(bug["sanitizer"], bug["function"], *sorted(bug["inputs"])) for bug in bugs} == {
        ("asan", "in_plain_sight", "corpus/0000", "corpus/0001"),
        ("msan", "undefined", "corpus/deeper/0000"),
        ("lsan", "lose", "corpus/deeper/0001"),
        ("ubsan", "wrap", "single/0000"),
    }
    for bug in bugs:
        assert Path(bug["file"]).name == "faults.c" and bug["line"] and bug["state"] == "open"
        assert bug["count"] == len(bug["inputs"])
        assert Path(bug["input"]).is_absolute() and Path(bug["input"]).exists()


def test_an_output_directory_keeps_the_bugs_of_several_checks(shell, asan):
    shell.files("inputs", b"H", b"U", b".")
    [first] = shell.json("check", "-o", "out", "-w", asan, "inputs/0000", status=1)
    assert shell.json("check", "-o", "out", "-w", asan, "inputs/0002") == []
    both = shell.json("check", "-o", "out", "-w", asan, "inputs", status=1)
    shutil.rmtree(shell.folder / "inputs")
    listed = {bug["id"]: bug for bug in shell.json("bugs", "out")}
    assert len(listed) == 2 and set(listed) == {bug["id"] for bug in both}
    assert Path(listed[first["id"]]["input"]).read_bytes() == b"H"
    assert " in overflow " in Path(listed[first["id"]]["reports"][0]).read_text()
    crashes = (shell.out / "sidecar-asan" / "crashes").glob("id:*")
    assert sorted(path.read_bytes() for path in crashes) == [b"H", b"U"]


def test_odd_file_names_are_checked_and_given_back_exactly(shell, asan):
    names = {"overflow": "a b 'c' \"d\" $(e)", "wrap": "\udcff\udcfe", "stray": "-\n\x1b[31m"}
    folder = shell.files("odd")
    for name, data in zip(names.values(), (b"H", b"U", b"S"), strict=True):
        (folder / name).write_bytes(data)
    bugs = shell.json("check", "-w", asan, "odd", "--", "@@", status=1)
    assert {bug["function"]: (bug["input"], bug["inputs"]) for bug in bugs} == {
        function: (str(folder / name), [f"odd/{name}"]) for function, name in names.items()
    }
    for bug in bugs:
        assert "Sanitizer" in shell.run("bash", "-c", bug["reproduce"], status=None).stderr
    output = shell.sidecar("check", "-o", "out", "-w", asan, "odd", status=1).stdout
    assert "\x1b" not in output and output.count("Reproduce:") == 3


def test_a_hang_and_a_suppressed_bug_exit_0(shell, programs):
    shell.files("inputs", b"l", b"H")
    build = programs.build("unruly.c", "asan-only")
    flags = ("--timeout", 100, "--suppress", "function:over*")
    output = shell.sidecar("check", "-w", build, *flags, "inputs").stdout
    assert "Not counted as a bug: timeout on asan: inputs/0000" in output


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_check_that_is_ended_leaves_no_process(shell, programs, how):
    shell.files("inputs", b"d", b"z")
    build = shutil.copy(programs.build("unruly.c", "asan-only", *OWN_MAIN), shell.folder)
    command = ("sidecar", "check", "-o", "out", "-w", build, "--timeout", 100_000, "inputs")
    check = shell.start(*command)
    wait_for(lambda: len(processes_of(build)) >= 3, "the server, its child and the daemon")
    assert check.stop(getattr(signal, how)) in (130, -signal.SIGKILL)
    wait_for(lambda: not processes_of(build), "the target's processes to end", seconds=20)


def test_what_is_no_sanitizer_build_is_refused_in_one_line(shell, programs, asan):
    shell.files("inputs", b"H")
    shutil.copyfile(asan, shell.folder / "unexecutable")
    for name, content in (("script", b"#!/bin/sh\n"), ("cut", asan.read_bytes()[:5000])):
        (shell.folder / name).write_bytes(content)
        (shell.folder / name).chmod(0o755)
    for build, why in (
        ("./missing", "does not exist"),
        ("./unexecutable", "chmod +x"),
        ("./script", "not a script"),
        ("./cut", "not a whole ELF"),
        (programs.build("faults.c", "plain"), "not a sanitizer build"),
        (programs.build("faults.c", "plain", *LIBFUZZER), "not a sanitizer build"),
    ):
        line = shell.refuses("check", "-o", "out", "-w", asan, "-w", build, "inputs")
        assert why in line and Path(build).name in line
    assert not shell.out.exists()


def test_a_build_that_cannot_start_is_refused_in_one_line(shell, programs):
    shell.files("inputs", b".")
    build = programs.build("startup.c", "asan-only", *OWN_MAIN)
    assert "no licence" in shell.refuses("check", "-w", build, "inputs", env={"STARTUP": "refuse"})


def test_missing_inputs_are_refused_in_one_line(shell, asan):
    shell.files("empty")
    assert "holds no files" in shell.refuses("check", "-w", asan, "empty")
    assert "after `--`" in shell.refuses("check", "-w", asan, "@@")


@pytest.mark.parametrize("args", [(), ("--", "@@")], ids=["no arguments", "a file"])
def test_a_harness_that_needs_its_own_main_gets_it_and_makes_no_false_bug(shell, programs, args):
    build = programs.build("set_up.c", "asan-only")
    (bug,) = shell.json("check", "-w", build, shell.files("in", b".", b"H", b"x"), *args, status=1)
    assert (bug["function"], bug["kind"], bug["count"]) == ("overflow", "heap-buffer-overflow", 1)
    assert bug["kind"] in shell.run("bash", "-c", bug["reproduce"], status=1).stderr


def test_options_reach_the_main_of_a_program_that_has_a_harness_too(shell, programs):
    build, inputs = programs.build("set_up.c", "asan-only"), shell.files("in", b"H")
    (bug,) = shell.json("check", "-w", build, inputs, "--", "-x", "@@", status=1)
    assert bug["function"] == "main"
