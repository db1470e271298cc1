"""Writes bugs and their evidence. The database leads and the output tree follows: a change marks
its bug `unwritten`, and evidence is `listed` only once its files exist."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import xxhash

from sidecar.model.crash import Crash, Fault, Signature, Stall
from sidecar.store.database import Database
from sidecar.store.identity import Identities

MAX_BUGS = 5000
_MAX_STALLS = 10  # of each kind, for each build


@dataclass(frozen=True)
class Witness:
    """The build that saw a crash."""

    name: str
    version: str
    command: tuple[str, ...]
    options: dict[str, str]
    input_file: str | None = None


@dataclass(frozen=True)
class Replay:
    """Evidence from an earlier version of a build."""

    bug: str
    kind: str
    version: str
    input: bytes


class BugWriter:
    """Every method is to be called inside a transaction."""

    def __init__(
        self,
        database: Database,
        suppresses: Callable[[str | None, str | None], bool],
        agreed_id: Callable[[Signature], str | None] = lambda _: None,
    ) -> None:
        self._database = database
        self._execute = database.execute
        self._identities = Identities(database)
        self._suppresses = suppresses
        self._agreed_id = agreed_id

    def admits(self, fault: Fault) -> bool:
        """Past the limit, only crashes of known bugs are recorded."""
        (bugs,) = self._execute("SELECT coalesce(max(rowid), 0) FROM bugs").fetchone()
        return bugs < MAX_BUGS or self._identities.find(fault.signature) is not None

    def record(self, witness: Witness, crashes: Sequence[Crash]) -> str:
        """`crashes` share one fault. Returns their bug's id."""
        bug = self._file(witness, crashes[0].fault)
        self._execute(
            "UPDATE bugs SET count = count + ?, last_seen = ? WHERE id = ?",
            (len(crashes), time.time(), bug),
        )
        if verified := [crash.input.data for crash in crashes if crash.verified]:
            self.offer_smallest(bug, min(verified, key=len))
        return bug

    def credit(self, bug: str, *, owed: bool, sampled: int) -> None:
        """Which work showed it: owed work, or so many inputs of the random sample."""
        self._execute(
            "UPDATE bugs SET shown_by_owed = shown_by_owed OR ?, sampled = sampled + ? "
            "WHERE id = ?",
            (owed, sampled, bug),
        )

    def offer_smallest(self, bug: str, data: bytes, *, on_tie: bool = False) -> None:
        """`data` is known to show the bug."""
        changed = self._execute(
            "UPDATE bug_inputs SET smallest = ?1 "
            "WHERE bug = ?2 AND length(smallest) + ?3 > length(?1)",
            (data, bug, on_tie),
        )
        if changed.rowcount:
            self._touch(bug)

    def _touch(self, bug: str) -> None:
        self._execute("UPDATE bugs SET unwritten = 1 WHERE id = ?", (bug,))

    def _about(self, bug: str) -> dict[str, Any]:
        (about,) = self._execute("SELECT about FROM bugs WHERE id = ?", (bug,)).fetchone()
        return dict(json.loads(about))

    def is_fixed(self, bug: str) -> bool:
        question = "SELECT min(fixed) FROM evidence WHERE bug = ?"
        return bool(self._execute(question, (bug,)).fetchone()[0])

    def _file(self, witness: Witness, fault: Fault, bug: str | None = None) -> str:
        bug = self._identities.find(fault.signature) or bug or self._open(fault)
        self._identities.file(fault.signature, bug)
        known = self._execute(
            "SELECT version, flaky, fixed FROM evidence WHERE bug = ? AND build = ? AND kind = ?",
            (bug, witness.name, fault.report.kind),
        ).fetchone()
        if not known or known[0] != witness.version or known[1] > fault.flaky or known[2]:
            self._put_evidence(bug, witness, fault)
        return bug

    def _open(self, fault: Fault) -> str:
        bug = self._identities.new_id(fault.signature, self._agreed_id(fault.signature))
        now, data = time.time(), fault.input.data
        about = json.dumps({"found_at": now, "found_by": fault.input.source, "plain_crashes": None})
        self._execute("INSERT INTO bugs (id, about, last_seen) VALUES (?, ?, ?)", (bug, about, now))
        self._execute("INSERT INTO bug_inputs VALUES (?, ?, ?)", (bug, data, data))
        return bug

    def _put_evidence(self, bug: str, witness: Witness, fault: Fault) -> None:
        signature, report = fault.signature, fault.report
        about = self._about(bug)
        about.update(function=signature.function, file=signature.file, line=signature.line)
        if self.is_fixed(bug):
            about["returned_at"] = time.time()
            self._execute("UPDATE bugs SET announced = 0 WHERE id = ?", (bug,))
        if fault.plain_crashes is not None:
            about["plain_crashes"] = about["plain_crashes"] or fault.plain_crashes
        self._execute(
            "UPDATE bugs SET about = ?, suppressed = ?, unwritten = 1 WHERE id = ?",
            (json.dumps(about), self._suppresses(signature.function, signature.file), bug),
        )
        repeats = "SELECT 1 FROM evidence WHERE bug = ? AND NOT flaky"
        if not fault.flaky and not self._execute(repeats, (bug,)).fetchone():
            # An input that shows the bug is worth more than an earlier one that may not.
            self._execute(
                "UPDATE bug_inputs SET first = ?1, smallest = ?1 WHERE bug = ?2",
                (fault.input.data, bug),
            )
        details = {
            "sanitizer": report.sanitizer,
            "summary": report.summary,
            "severity": fault.severity,
            "severity_reason": fault.severity_reason,
            "command": witness.command,
            "options": witness.options,
            "input_file": witness.input_file,
            "replays": fault.replays,
            "repeats": fault.repeats,
            "notes": fault.notes,
            "stacks": report.stacks,
        }
        history = msgpack.packb(fault.history) if fault.history else None
        self._execute(
            "INSERT INTO evidence (bug, build, kind, version, flaky, about, report, input, "
            "history) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET version = ?4, "
            "flaky = ?5, about = ?6, report = ?7, input = ?8, history = ?9, fixed = 0",
            (
                *(bug, witness.name, report.kind, witness.version, fault.flaky),
                *(json.dumps(details, default=vars), report.text, fault.input.data, history),
            ),
        )
        self.number_crash_files()

    def number_crash_files(self) -> None:
        """What repeats and is not muted gets the next id in its build's crashes/."""
        due = self._execute(
            "SELECT evidence.rowid, build, bug FROM evidence JOIN bugs ON bugs.id = bug "
            "WHERE crash_number IS NULL AND NOT (flaky OR muted OR suppressed OR fixed)"
        ).fetchall()
        for row, build, bug in due:
            number = self._database.count(f"crashes.{build}", 1)
            self._execute("UPDATE evidence SET crash_number = ? WHERE rowid = ?", (number, row))
            self._touch(bug)

    def apply_suppressions(self) -> None:
        for bug, text in self._execute("SELECT id, about FROM bugs").fetchall():
            about = json.loads(text)
            suppressed = self._suppresses(about["function"], about["file"])
            self._execute("UPDATE bugs SET suppressed = ? WHERE id = ?", (suppressed, bug))
        self.number_crash_files()

    def replays_due(self, witness: Witness) -> list[Replay]:
        rows = self._execute(
            "SELECT bug, kind, version, input FROM evidence WHERE build = ? AND version != ?",
            (witness.name, witness.version),
        )
        return [Replay(*row) for row in rows]

    def record_replay(
        self,
        witness: Witness,
        replay: Replay,
        faults: Sequence[Fault],
        *,
        new_rules: bool,
        whole: bool,
    ) -> None:
        """What a changed build made of an old input. Evidence that did not come back in a
        `whole` run is fixed."""
        found = [self._identities.find(fault.signature) for fault in faults]
        for fault in faults:
            same = replay.bug not in found and self._is_renamed(replay, fault, new_rules)
            found.append(self._file(witness, fault, replay.bug if same else None))
        self._execute("UPDATE bugs SET count = 1 WHERE NOT count")  # those that it has opened
        # A flaky crash that stays away proves nothing.
        self._execute(
            "UPDATE evidence SET fixed = NOT flaky AND (fixed OR ?5), version = ?1 "
            "WHERE bug = ?2 AND build = ?3 AND kind = ?4 AND version != ?1",
            (witness.version, replay.bug, witness.name, replay.kind, whole),
        )
        self._touch(replay.bug)

    def _is_renamed(self, replay: Replay, fault: Fault, new_rules: bool) -> bool:
        if fault.report.kind != replay.kind:
            return False
        function = self._about(replay.bug)["function"]
        return new_rules or self._identities.is_edit_of(fault.signature, replay.bug, function)

    def record_stall(self, build: str, stall: Stall) -> None:
        self._database.count(f"{stall.kind}.{build}", 1)
        kept, total = self._execute(
            "SELECT total(kind = ?), count(*) FROM stalls WHERE build = ?", (stall.kind, build)
        ).fetchone()
        if stall.report is not None and kept < _MAX_STALLS:
            data, source = stall.input
            self._execute(
                "INSERT OR IGNORE INTO stalls (build, number, kind, digest, source, report, input) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    build,
                    total,
                    stall.kind,
                    xxhash.xxh3_128_digest(data),
                    source,
                    stall.report,
                    data,
                ),
            )

    def set_muted(self, bug: str, muted: bool) -> None:
        self._execute("UPDATE bugs SET muted = ? WHERE id = ?", (muted, bug))
        self.number_crash_files()
