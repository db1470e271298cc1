"""The answer of `sidecar bisect`, in words."""

from sidecar.model.bisection import Bisection, Commit
from sidecar.model.crash import Bug

_CANDIDATES_SHOWN = 8


def commit_line(commit: Commit) -> str:
    return f"{commit['hash'][:12]} {commit['subject']} ({commit['author']}, {commit['date'][:10]})"


def answer_lines(answer: Bisection) -> list[tuple[str, str]]:
    """Returns labelled lines. A long list of candidates is cut short."""
    label, commits = answer["direction"].capitalize(), list(map(commit_line, answer["commits"]))
    match answer["outcome"]:
        case "commit":
            lines = [(label, f"by {commits[0]}")]
        case "oldest":
            lines = [(label, f"by or before {commits[0]}")]
        case "uncommitted":
            lines = [(label, "by uncommitted changes in the working tree")]
        case "candidates":
            said = f"by one of {len(commits):,} candidates, which skipped commits leave open"
            lines = [(label, said), *(("Candidate", each) for each in commits[:_CANDIDATES_SHOWN])]
            if more := commits[_CANDIDATES_SHOWN:]:
                lines.append(("Candidate", f"and {len(more):,} more, which --json lists"))
    return [*lines, *(("Note", note) for note in answer["notes"])]


def bisection_lines(bug: Bug) -> list[tuple[str, str]]:
    answers = filter(None, (bug.bisect.get("introduced"), bug.bisect.get("fixed")))
    return [line for answer in answers for line in answer_lines(answer)]
