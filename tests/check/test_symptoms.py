"""Symptoms are listed under their cause, and causes that only look alike stay apart."""

import ast
import json
import re
import shutil

import pytest
from support.causes import CAUSES, check
from support.programs import TARGETS

from sidecar.model.causes import as_causes
from sidecar.model.work import MAX_BATCH_INPUTS
from sidecar.toolchain.wrapper import exact_stack_flags

SOURCE = TARGETS / "symptoms.c"
LINES = SOURCE.read_text().splitlines()


def inputs(word):
    lines = (line for line in LINES if line.startswith(f"// {word} "))
    return [ast.literal_eval(f"b{text}") for line in lines for text in re.findall(r'".*?"', line)]


def build(programs, kind="asan", compiler="clang-19", *flags, source=SOURCE):
    flags = (*exact_stack_flags(compiler), "-include", CAUSES / "harness.h", *flags)
    return programs.build(source, kind, *flags, compiler=compiler)


def named_causes(found):
    """Returns the names in the comments at each entry's lines."""

    def name(bug):
        own = [frame for frame in bug.lead.stacks[0].frames if frame.own and frame.line]
        lines = (LINES[line - 1] for line in (bug.line, *(frame.line for frame in own)) if line)
        return next(line.partition("  // ")[2] for line in lines if "  // " in line)

    causes = as_causes([each.bug for each in found])
    assert all(symptom.why for cause in causes for symptom in cause.symptoms)
    return sorted(" and ".join(sorted(set(map(name, cause.members)))) for cause in causes)


def wanted(*, with_msan):
    text = "\n".join(LINES)
    text = text if with_msan else text.partition("#ifdef WITH_MSAN")[0]
    return sorted(set(re.findall(r"(?m)[;}] +// (.+)$", text)))


@pytest.mark.parametrize(
    ("compiler", "level"), [("clang-19", "-O0"), ("clang-19", "-O1"), ("gcc", "-O1")]
)
def test_each_cause_is_one_entry(programs, tmp_path, compiler, level):
    casts = "-fsanitize=float-cast-overflow"  # which gcc leaves out of `undefined`
    found = check([build(programs, "asan", compiler, level, casts)], inputs("INPUTS"), tmp_path)
    assert named_causes(found) == wanted(with_msan=False)


@pytest.mark.parametrize("entry", ["LLVMFuzzerTestOneInput", "called_by_main"])
def test_what_other_builds_show_joins_only_where_a_value_leads_there(programs, tmp_path, entry):
    flags = ("clang-19", "-DWITH_MSAN", "-O0")
    renamed = f"-DLLVMFuzzerTestOneInput={entry}"
    builds = [build(programs, "asan", *flags), build(programs, "msan", *flags, renamed)]
    # With reuse, only a build that has a harness is run without its `main`.
    found = check(builds, inputs("MSAN"), tmp_path, reuse=entry == "called_by_main")
    assert named_causes(found) == sorted({*wanted(with_msan=True)} - {*wanted(with_msan=False)})
    assert len(found) == 6


STRAY = """
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *volatile blocks[64];
  int count = data[0] == 'L' ? 64 : 1;
  for (int i = 0; i < count; i++) blocks[i] = calloc(4000, 1);
  if (data[0] == 'R' && (blocks[0][4000 + 96 * (data[1] - '0')])) puts("set");
  while (count--) free(blocks[count]);
  return 0;
}
"""


def test_what_a_bad_read_meets_only_after_other_inputs_is_no_further_bug(programs, tmp_path):
    (source := tmp_path / "stray.c").write_text(STRAY)
    asan, msan = (build(programs, kind, source=source) for kind in ("asan", "msan"))
    given = [b"L", b"R1"]
    (alone,) = check([msan], given, tmp_path / "alone", reuse=True)
    assert (alone.bug.lead.sanitizer, alone.bug.state) == ("msan", "flaky")
    (both,) = check([asan, msan], given, tmp_path / "both", reuse=True)
    assert [each.sanitizer for each in both.bug.evidence] == ["asan"]


NEEDS_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int *flags;
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (!flags) flags = malloc(4);
  if (size && data[0] == 'F' && *flags) puts("flag");
  if (!size || data[0] != 'R') return 0;
  free(malloc(16));
  int *table = memset(malloc(12), 0, 12);
  int value = table[data[1] - '0'];
  if (value) puts("set");
  free(table);
  return 0;
}
int main(void) {
  char data[2] = {0};
  flags = calloc(4, 1);
  return LLVMFuzzerTestOneInput(data, fread(data, 1, 2, stdin));
}
"""


def test_a_build_that_comes_to_need_its_main_is_still_compared(programs, tmp_path):
    (source := tmp_path / "needs_main.c").write_text(NEEDS_MAIN)
    builds = [programs.build(source, kind, "-O0") for kind in ("asan", "msan")]
    between = (b"%d" % number for number in range(MAX_BATCH_INPUTS))  # for a later job
    found = check(builds, [b"F.", *between, b"R3"], tmp_path / "out", reuse=True)
    assert [len(cause.members) for cause in as_causes([each.bug for each in found])] == [2]


LANDS_IN_FREED = """
__attribute__((noinline)) static void first(const char *text, long at, char **spare) {
  if (text[at]) puts("first");
}
__attribute__((noinline)) static void second(const char *text, long skip, char **spare) {
  if (text[skip]) puts("second");
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = calloc(64, 1);
  char *spare = malloc(64);
  long distance = spare - text;
  free(spare);
  if (data[0] == '1') first(text, distance, &spare);
  if (data[0] == '2') second(text, distance, &spare);
  free(text);
  return 0;
}
"""


@pytest.mark.parametrize("kind", ["asan", "msan"])
def test_bad_offsets_that_land_in_one_freed_object_stay_apart(programs, tmp_path, kind):
    (source := tmp_path / "lands.c").write_text(LANDS_IN_FREED)
    found = check([build(programs, kind, "clang-19", "-O0", source=source)], [b"1", b"2"], tmp_path)
    assert len(as_causes([each.bug for each in found])) == 2


def test_without_the_source_only_the_reports_join(programs, tmp_path):
    copy = shutil.copy(SOURCE, tmp_path)
    program = build(programs, source=copy)
    (tmp_path / SOURCE.name).unlink()
    found = check([program], [b"a4", b"h0", b"h1", b"l", b"l1", b"g94"], tmp_path / "out")
    assert named_causes(found) == ["cursor", "cursor", "freed session", "gain", "index", "trail"]


def test_an_input_that_shows_a_symptom_alone_makes_it_a_cause(shell, programs):
    def entries(data):
        words = ("-o", "out", "-w", build(programs), shell.files(data.decode(), data))
        shell.sidecar("check", *words, status=1)
        return [len(bug["symptoms"]) for bug in shell.json("bugs", "out")]

    assert entries(b"e44") == [1]
    shell.sidecar("mute", "out", shell.bugs()[0]["id"])
    assert entries(b"e14") == [0, 0]
    assert [bug["state"] for bug in shell.bugs()] == ["muted", "open"]


@pytest.fixture
def trail(shell, programs):
    """A cause with two symptoms, and a bug of its own. Returns the four ids."""
    words = ("-o", "out", "-w", build(programs), shell.files("in", b"a4", b"o09"))
    cause, other = shell.json("check", *words, status=1)
    return cause["id"], *(each["id"] for each in cause["symptoms"]), other["id"]


def listed(shell):
    bugs = shell.json("bugs", "out")
    return {bug["id"]: [each["id"] for each in bug["symptoms"]] for bug in bugs}


def test_every_list_has_causes_with_their_symptoms_beneath(shell, trail):
    cause, second, third, other = trail
    assert listed(shell) == {cause: [second, third], other: []}
    assert shell.json("status", "out")["bugs"] == 2
    for words in (("bugs",), ("status",), ("report",), ("report", "--format", "html")):
        text = shell.sidecar(words[0], "out", *words[1:]).stdout
        assert re.findall(r"└ \D*?([0-9a-f]{10})", text) == [second, third], words
    (run,) = json.loads(shell.sidecar("report", "out", "--format", "sarif").stdout)["runs"]
    assert [len(result["relatedLocations"]) for result in run["results"]] == [2, 0]
    assert "with the same value, 4" in shell.sidecar("bugs", "out", cause).stdout


def test_a_symptoms_id_works_in_every_command(shell, trail):
    cause, second, *_ = trail
    (bug,) = shell.json("bugs", "out", second)
    assert (bug["id"], bug["cause"], bug["state"]) == (second, cause, "open")
    assert f"{second} (" in shell.sidecar("repro", "out", second, status=1).stdout
    assert cause in shell.sidecar("report", "out", second).stdout
    shell.sidecar("minimize", "out", second)
    shell.sidecar("export", "out", second)
    shell.sidecar("export", "out", cause, "-o", "whole")
    assert second in (shell.folder / "whole/report.md").read_text()
    assert (shell.folder / "whole/symptoms" / second).read_bytes() == b"a4"
    shell.sidecar("mute", "out", second)
    assert [bug["state"] for bug in shell.bugs()] == ["open", "muted", "open", "open"]
    assert second in shell.sidecar("baseline", "out").stdout


def test_merge_and_split_outlast_new_evidence_and_restarts(shell, programs, trail):
    cause, second, third, other = trail
    shell.sidecar("split", "out", second)
    assert other in shell.sidecar("merge", "out", cause, other).stdout
    shell.files("out/default/queue", b"a5", b"o08")
    shell.sidecar("attach", "out", "-w", build(programs, "asan", "clang-19", "-O0"), "--once", "--")
    assert listed(shell) == {cause: [third, other], second: []}

    shell.sidecar("merge", "out", third, cause)
    assert listed(shell) == {third: [cause, other], second: []}
    shell.sidecar("split", "out", third)
    assert len(listed(shell)) == 4
    assert "its symptoms" in shell.refuses("merge", "out", cause, cause)
    assert "no bug with the id" in shell.refuses("merge", "out", cause, "zzz")


def test_a_muted_cause_covers_symptoms_that_come_later(shell, programs):
    def check_one(data, status):
        words = ("-o", "out", "-w", build(programs), shell.files(data.decode(), data))
        return shell.json("check", *words, status=status)

    (cause,) = check_one(b"h0", 1)
    shell.sidecar("mute", "out", cause["id"])
    (symptom,) = check_one(b"h1", 0)
    assert (symptom["cause"], symptom["crash_files"]) == (cause["id"], [])
    shell.sidecar("split", "out", symptom["id"])
    assert [bug["state"] for bug in shell.bugs()] == ["muted", "open"]


def test_only_causes_are_announced(shell, programs):
    builds = [build(programs, kind, "clang-19", "-DWITH_MSAN", "-O0") for kind in ("msan", "asan")]
    shell.files("out/default/queue", b".", b"a4", b"s3")
    done = shell.sidecar("attach", "out", "-w", builds[0], "-w", builds[1], "--once", "--")
    assert (len(shell.bugs()), done.stderr.count("new bug")) == (5, 2)
