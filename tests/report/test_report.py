"""Reports and the other places where a target's text is shown. It stays text in all of them."""

import base64
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from markdown_it import MarkdownIt
from support.commands import Shell
from support.programs import TARGETS, tool
from support.project import LONG_NAME, ZERO, Project, by_function

# Live markup for a browser, a tracker, rich, a terminal and a shell.
HOSTILE = "<img src=x onerror=a()>[red]``` [a](b) @all | \x1b[2J $(touch pwned) `touch pwned`'"
SOURCE = """\
#include <assert.h>
#include "drive.h"
APART static void named(void) __asm__("<img src=x onerror=a()>[red]`touch pwned`");
APART static void named(void) { *(volatile int *)sink = 1; }  // </pre><script>a()</script> ```
static void parse(const uint8_t *data, size_t size) {
  fwrite(data, 1, size, stderr);
  if (data[0] == 'S') named();
  assert(data[0] != 'A' && "<script>a()</script>\\n```\\n# [a](b)");
}
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("ordinary").resolve())
    project, folder = Project(shell), shell.files("inputs", LONG_NAME, ZERO)
    shell.sidecar("attach", "out", "-w", project.build(), "--corpus", folder, "--once", "--", "@@")
    project.source.unlink()
    return shell


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("hostile").resolve())
    name = HOSTILE.encode() + b"\xff"
    source, build = f"{HOSTILE}.c", "./" + os.fsdecode(name)
    (shell.folder / source).write_text(SOURCE)
    shutil.copy(TARGETS / "drive.h", shell.folder)
    shell.run("clang-19", "-g", "-fsanitize=address", source, "-o", build)
    folder = shell.files(os.fsdecode(name + b".in"), b"S", b"A\n" + name + b"\n```\n")
    done = shell.sidecar("attach", "out", "-w", build, "--corpus", folder, "--once", "--", "@@")
    shell.first_output = done.stdout + done.stderr
    assert len(shell.bugs()) == 2
    return shell


def test_the_page_holds_stacks_source_and_input_and_needs_no_other_file(ordinary):
    ordinary.sidecar("report", "out", "--format", "html", "-o", "page")
    page = Page((ordinary.folder / "page").read_text())
    for text in ("copy_name", "allocated by thread", "name[end] = 0;", "4e 14 61", "Bugs over"):
        assert text in page.text
    links = [value for key, value in page.attributes if key in ("href", "src")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert any(link.endswith(base64.b64encode(LONG_NAME).decode()) for link in links)


def test_markdown_of_one_bug_carries_its_input_to_another_machine(ordinary):
    bug = by_function(ordinary.bugs())["copy_name"]["id"]
    markdown = ordinary.sidecar("report", "out", bug).stdout
    assert "FPE" not in markdown
    scripts = [token.content for token in MarkdownIt().parse(markdown) if token.info == "sh"]
    assert "AddressSanitizer" in ordinary.run("bash", "-c", scripts[0], status=1).stderr
    ordinary.run("bash", "-c", scripts[1])
    assert (ordinary.folder / f"{bug}.input").read_bytes() == LONG_NAME


def sarif_results(shell):
    shell.sidecar("report", "out", "-o", "bugs.sarif")
    log = json.loads((shell.folder / "bugs.sarif").read_text())
    if schema := os.environ.get("SIDECAR_TEST_SARIF_SCHEMA"):  # OASIS's file is in no package
        jsonschema.validate(log, json.loads(Path(schema).read_text()))
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    return {result["partialFingerprints"]["sidecarBugId/v1"]: result for result in run["results"]}


def test_sarif_gives_each_bug_a_relative_place_and_its_id(ordinary):
    results = sarif_results(ordinary)
    assert len(results) == 2
    for bug in ordinary.bugs():
        place = results[bug["id"]]["locations"][0]["physicalLocation"]
        assert place["artifactLocation"] == {"uri": "ledger.c", "uriBaseId": "SRCROOT"}
        assert place["region"]["startLine"] == bug["line"]


def test_a_file_that_cannot_be_written_is_one_line(ordinary):
    assert "absent/r.html" in ordinary.refuses("report", "out", "-o", "absent/r.html")
    assert "is a folder" in ordinary.refuses("report", "out", "-o", "out")


@pytest.mark.parametrize("form", ["html", "markdown", "sarif"])
def test_a_campaign_without_bugs_has_a_report_too(shell, programs, form):
    build = programs.build("faults.c", "asan")
    shell.sidecar("check", "-o", "out", "-w", build, shell.files("inputs", b"."))
    said = shell.sidecar("report", "out", "--format", form).stdout
    assert "0 bugs" in said or json.loads(said)["runs"][0]["results"] == []


def test_foreign_text_is_no_markup_in_html(hostile):
    page = Page(hostile.sidecar("report", "out", "--format", "html").stdout)
    assert not page.tags & {"img", "script"}
    assert "<img src=x onerror=a()>" in page.text and "</pre><script>" in page.text


def test_foreign_text_is_no_markup_in_markdown(hostile):
    markdown = hostile.sidecar("report", "out", "--format", "markdown").stdout
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    page = Page(html)
    assert not page.tags & {"img", "script", "a"} and "<img src=x" in page.text
    assert html.count("<h1>") == 1 and html.count("<td>") == 12


def test_foreign_text_is_no_link_in_sarif(hostile):
    for result in sarif_results(hostile).values():
        assert "[a](b)" not in result["message"]["text"]
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert " " not in uri and unquote(uri).startswith(HOSTILE)


def test_foreign_text_cannot_steer_a_terminal(hostile):
    commands = [("bugs", "out"), ("status", "out"), ("report", "out")]
    commands += [(word, "out", bug["id"]) for bug in hostile.bugs() for word in ("bugs", "repro")]
    said = [hostile.sidecar(*command, status=None) for command in commands]
    assert all(done.returncode < 2 for done in said)
    assert "[red]" in said[0].stdout
    for text in (hostile.first_output, *(done.stdout + done.stderr for done in said)):
        assert "\x1b" not in text


def test_foreign_text_is_not_run_by_a_shell(hostile):
    for bug in hostile.bugs():
        assert "AddressSanitizer" in hostile.run("bash", "-c", bug["reproduce"], status=1).stderr
    assert "Crashes saved : 2" in hostile.run(tool("afl-whatsup"), "-d", "out").stdout
    assert not list(hostile.folder.rglob("pwned"))
