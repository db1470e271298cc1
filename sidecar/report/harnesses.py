"""Shows the campaigns of several harnesses as one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sidecar.model.crash import STATES, Bug
from sidecar.store.facts import Json

_SUMMED = (
    *("executions", "patterns", "checked", "backlog", "backlog_urgent", "backlog_cpu_seconds"),
    *("lost", "refused", "unfiled", "oversize", "unread", "unexplained", "unrecorded", "shed"),
    *("sample_checks", "sample_crashes"),
)


def same_bugs(found: Iterable[tuple[Bug, Collection[str]]]) -> list[list[Bug]]:
    """Groups bugs of one file that share any of their possible ids. The oldest group is first."""
    groups: list[list[Bug]] = []
    group_of: dict[tuple[str | None, str], list[Bug]] = {}
    for bug, ids in sorted(found, key=lambda each: each[0].found_at):
        keys = [(bug.file, each) for each in (bug.id, *sorted(ids))]
        # What one campaign has told apart stays apart.
        fitting = (group_of[key] for key in keys if key in group_of)
        group = next((g for g in fitting if all(b.harnesses != bug.harnesses for b in g)), [])
        if not group:
            groups.append(group)
        group.append(bug)
        group_of = dict.fromkeys(keys, group) | group_of
    return groups


def as_one(group: Sequence[Bug]) -> Bug:
    """Returns the most telling of one bug's entries, with the counts and harnesses of all."""
    ranked = sorted(group, key=lambda bug: (STATES.index(bug.state), bug.is_doubtful))
    return replace(
        ranked[0],
        count=sum(bug.count for bug in group),
        muted=ranked[0].muted or any(bug.muted and not bug.cause for bug in group),
        found_at=min(bug.found_at for bug in group),
        last_seen=max(bug.last_seen for bug in group),
        harnesses=tuple(name for bug in ranked for name in bug.harnesses),
        bisect={way: answer for bug in ranked[::-1] for way, answer in bug.bisect.items()},
    )


def combined_status(out: Path, each: Mapping[str, Json], bugs: Sequence[Bug]) -> Json:
    """Returns a status with the fields of one campaign's, and each one's own in `harnesses`."""
    statuses, states = each.values(), Counter(bug.state for bug in bugs)

    def named(key: str) -> list[Json]:
        parts = ((name, part) for name, status in each.items() for part in status[key])
        return [part | {"name": f"{name}/{part['name']}"} for name, part in parts]

    totals = {key: sum(status[key] for status in statuses) for key in _SUMMED}
    missed = sum((status["sample_missed"] or 0) * status["sample_crashes"] for status in statuses)
    name, slowest = max(each.items(), key=lambda pair: pair[1]["backlog_cpu_seconds"])
    return totals | {
        "running": any(status["running"] for status in statuses),
        "pid": next((status["pid"] for status in statuses if status["pid"]), None),
        "out": str(out),
        "backlog_advice": slowest["backlog_advice"] and f"{name}: {slowest['backlog_advice']}",
        "backlog_clears_in": slowest["backlog_clears_in"],
        "sample_missed": round(missed / n, 4) if (n := totals["sample_crashes"]) else None,
        "bugs": len(bugs),
        "bugs_by_state": {state: states[state] for state in STATES},
        "fuzzers": named("fuzzers"),
        "builds": named("builds"),
        "directed": None,
        "fleet": None,
        "warnings": [f"{name}: {text}" for name, s in each.items() for text in s["warnings"]],
        "harnesses": [{"name": name, **status} for name, status in each.items()],
    }
