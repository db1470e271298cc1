"""Reads what the sanitizer runtimes of clang and gcc print with symbolize=0.

A target can write anything here. No pattern looks past the end of a line, except by whole lines,
and none goes over a line more than a fixed number of times, so the time is linear in the text.
"""

import re
from collections.abc import Iterator

from sidecar.model.crash import Frame, Report, Stack
from sidecar.triage import kinds

BAD_CALL = "A call went to an address that holds no code"  # the shim's words

FRAME = re.compile(
    r" *#(?P<number>\d{1,4}) (?P<pc>0x[0-9a-f]{1,16}) +"
    r"\((?:(?P<module>.+)\+0x(?P<offset>[0-9a-f]{1,16})|<unknown module>)\)"
    r"(?: \(BuildId: [0-9a-f]+\))? *"
)
_HEADLINE = re.compile(
    r"^(?:==\d+== *(?P<level>ERROR|WARNING): (?P<tool>\w+Sanitizer|Signal): (?P<words>.+)"
    r"|(?P<place>.+?): runtime error: (?P<message>.+)"
    r"|(?P<failed>\w+Sanitizer): CHECK failed: .+)$",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"^SUMMARY: \w+: (\S+)(?=\s).*\n?", re.MULTILINE)  # not a word cut short
_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})(?::\d+)?")
_LEAK = re.compile(r"^(Direct|Indirect) leak of .*\n(?: *#\d.*\n?)*", re.MULTILINE)
_ACCESS = re.compile(r"^(READ|WRITE) of size \d+|caused by a (READ|WRITE) memory", re.MULTILINE)
_ADDRESS = re.compile(r"address:? \(?(0x[0-9a-f]{1,16})")
_LEAD_IN = re.compile(
    rf"^(?:(?:==\d+==)?Uninitialized bytes in |{BAD_CALL}).*\n(?:.*DEADLYSIGNAL\n|=+\n)*\Z",
    re.MULTILINE,
)
_NOISE = re.compile(r"^(?:\w+Sanitizer:DEADLYSIGNAL|=+|==\d+==ABORTING|Exiting)$\n?", re.MULTILINE)
_VOLATILE = re.compile(r" (?:on (?:unknown )?address:?|at pc|on|in thread) \(?(?:0x|T\d|pc).*")

_TOOLS = {
    "AddressSanitizer": "asan",
    "MemorySanitizer": "msan",
    "UndefinedBehaviorSanitizer": "ubsan",
    "LeakSanitizer": "lsan",
}


def parse_reports(text: str, sanitizer: str) -> list[Report]:
    """Every report in `text`, with each direct leak as one. Text that is no report is skipped.

    `sanitizer` is given to a report that does not name its own.
    """
    headlines = list(_HEADLINE.finditer(text))
    reports: list[Report] = []
    for index, headline in enumerate(headlines):
        end = headlines[index + 1].start() if index + 1 < len(headlines) else len(text)
        summary = _SUMMARY.search(text, headline.end(), end)
        lead_in = _LEAD_IN.search(text[max(headline.start() - 300, 0) : headline.start()])
        body = text[headline.start() : summary.end() if summary else end]
        body = _NOISE.sub("", (lead_in[0] if lead_in else "") + body).rstrip() + "\n"
        word = summary[1] if summary else None
        if headline["message"]:
            reports.append(_undefined_behaviour(headline, body, word))
        elif headline["failed"]:
            tool = _TOOLS.get(headline["failed"], sanitizer)
            reports.append(Report(tool, "sanitizer-check", headline[0], _stacks(body), body))
        elif headline["words"].startswith("detected memory leaks"):
            reports.extend(_leaks(headline[0], body))
        elif headline["level"] == "ERROR" or headline["tool"] == "MemorySanitizer":
            reports.append(_error(headline, body, word, sanitizer))
    return reports


def _stacks(body: str) -> tuple[Stack, ...]:
    stacks: list[tuple[str, list[Frame]]] = []
    title = ""
    for line in body.split("\n"):
        frame = FRAME.fullmatch(line)
        if not frame:
            title = line.strip().rstrip(":") or title
            continue
        if not stacks or frame["number"] == "0":
            stacks.append((title if stacks else "", []))
        stacks[-1][1].append(frame_of(frame))
    return tuple(Stack(title, tuple(frames)) for title, frames in stacks)


def frame_of(line: re.Match[str]) -> Frame:
    return Frame(line["module"] or "", int(line["offset"] or line["pc"], 16))


def _error(headline: re.Match[str], body: str, word: str | None, sanitizer: str) -> Report:
    words = headline["words"]
    kind = word or kinds.from_headline(words)
    access, address = _ACCESS.search(body), _ADDRESS.search(words)
    summary = _VOLATILE.sub("", words).rstrip(": ")
    if access and access[1]:
        summary += f", {access[0]}"
    elif kind in ("SEGV", "BUS") and address:
        summary += f" on address {int(address[1], 16):#x}"
    return Report(
        sanitizer=_TOOLS.get(headline["tool"], sanitizer),
        kind=kinds.as_word(kind),
        summary=summary,
        stacks=_stacks(body),
        text=body,
        access=(access[1] or access[2]).lower() if access else None,
        address=int(address[1], 16) if address else None,
    )


def _undefined_behaviour(headline: re.Match[str], body: str, word: str | None) -> Report:
    message = headline["message"]
    place = _PLACE.fullmatch(headline["place"])
    # The runtime takes C's _Bool for an enum.
    named = word not in ("undefined-behavior", "invalid-enum-load")
    return Report(
        sanitizer="ubsan",
        kind=kinds.as_word(word) if word and named else kinds.from_ubsan_message(message),
        summary=message,
        stacks=_stacks(body),
        text=body,
        access={"store": "write", "load ": "read"}.get(message[:5]),
        stated_file=place["file"] if place else None,
        stated_line=int(place["line"]) if place else None,
    )


def _leaks(headline: str, body: str) -> Iterator[Report]:
    leaks = list(_LEAK.finditer(body))
    # What only a leaked block points to is no bug of its own. A cycle has no direct leak.
    for leak in [leak for leak in leaks if leak[1] == "Direct"] or leaks[:1]:
        summary = leak[0].partition(" allocated from")[0]
        yield Report("lsan", kinds.LEAK, summary, _stacks(leak[0]), f"{headline}\n\n{leak[0]}")
