"""Finds the bug that a signature belongs to. A key, once filed, keeps resolving to its bug."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import xxhash

from sidecar.model.crash import Signature
from sidecar.store.database import Database

_ID_DIGITS = 10
ORIGIN = "origin"  # in place of a family, for the key `ID-ORIGIN`, with the first id of its place


def keys_of(signature: Signature) -> Iterator[tuple[str, str]]:
    """Yields each family and key under which the bug may be filed, the surest first."""
    families = filter(None, (signature.family, signature.other_family))
    keys = filter(None, (signature.by_text, signature.by_position, *signature.also))
    return itertools.product(families, keys)


def is_other_code(signature: Signature, key: str, *, has_text: bool) -> bool:
    """Tells whether other code has moved into the line of the bug filed under `key`: both places
    are known by their text, and only the position fits."""
    return bool(has_text and signature.by_text and key != signature.by_text)


def usual_id(signature: Signature, attempt: int = 0) -> str:
    return _id_of(signature.family, signature.by_text or signature.by_position, attempt)


def origin_id(first: str, origin: str) -> str:
    """Returns the id for a further origin of the values at the place of the bug `first`."""
    return _id_of(ORIGIN, f"{first}-{origin}")


def _id_of(family: str, key: str, attempt: int = 0) -> str:
    return xxhash.xxh3_64_hexdigest(f"{family} {key} {attempt}".encode())[:_ID_DIGITS]


class Identities:
    def __init__(self, database: Database) -> None:
        self._execute, self._value = database.execute, database.value

    def find(self, signature: Signature) -> str | None:
        """Returns a signature's bug. The first origin that is met at a place gets the place's."""
        first = self._find(signature)[1]
        if not first or not signature.origin:
            return first
        question = "SELECT key, bug FROM signatures WHERE family = ? AND key GLOB ?"
        origins = dict(self._execute(question, (ORIGIN, f"{first}-*")))
        return origins.get(f"{first}-{signature.origin}") if origins else first

    def as_shown_by(self, signature: Signature, bug: str) -> Signature:
        """Returns a signature as `bug` has it, if that is the aftermath of a fault at this place.

        Only another build tells which fault that is, and a replay may have none to ask.
        """
        question = "SELECT key FROM signatures WHERE bug = ? AND key GLOB ? AND family != ?"
        for key in filter(None, (signature.by_text, signature.by_position)):
            if found := self._value(question, bug, f"{key}-*", ORIGIN):
                return signature.after(found.partition("-")[2])
        return signature

    def is_edit_of(self, signature: Signature, bug: str, function: str | None) -> bool:
        """Tells whether an unknown signature, shown by the input of a bug in `function`, is that
        bug: its line was edited, or has moved and cannot be told by its text."""
        if signature.origin and self._find(signature)[1]:  # the place is known, the origin is new
            return False
        if self._find(signature, ignore_text=True)[1] == bug:
            return True
        has_text = "SELECT 1 FROM signatures WHERE bug = ? AND has_text"
        comparable = signature.by_text and self._value(has_text, bug)
        return not comparable and signature.function == function

    def _find(self, signature: Signature, ignore_text: bool = False) -> tuple[str, str | None]:
        if bug := self._of_caller(signature):
            return signature.family, bug
        for family, key in keys_of(signature):
            row = self._execute(
                "SELECT bug, has_text FROM signatures WHERE family = ? AND key = ?", (family, key)
            ).fetchone()
            if row and (ignore_text or not is_other_code(signature, key, has_text=row[1])):
                return family, row[0]
        return signature.family, None

    def _of_caller(self, signature: Signature) -> str | None:
        question = "SELECT bug FROM signatures WHERE family = ? AND key = ?"
        return signature.by_caller and self._value(question, signature.family, signature.by_caller)

    def all(self) -> list[tuple[str, str, str, bool]]:
        """Returns each family, key and bug, and whether the place is known by its text."""
        question = "SELECT family, key, bug, has_text FROM signatures WHERE family != ?"
        return list(self._execute(question, (ORIGIN,)))

    def possible_ids(self) -> dict[str, set[str]]:
        """Returns for each bug the ids that it gets, by what a campaign meets of it first."""
        ids = defaultdict(set)
        for family, key, bug, _ in self.all():
            ids[bug].add(_id_of(family, key))
        # MSan takes a use after free for a fault of the other family.
        both = "SELECT key, bug FROM signatures JOIN evidence USING (bug) WHERE kind = ?"
        for key, bug in self._execute(both, ("use-of-uninitialized-value",)):
            ids[bug].add(_id_of("memory", key))
        for key, bug in self._execute(
            "SELECT key, bug FROM signatures WHERE family = ?", (ORIGIN,)
        ):
            ids[bug] |= {_id_of(ORIGIN, key), *ids[key.partition("-")[0]]}
        return ids

    def new_id(self, signature: Signature, agreed: str | None) -> str:
        """Returns a free id: the fleet's `agreed` one, else the same in every campaign."""
        usual = (usual_id(signature, attempt) for attempt in itertools.count())
        first = self._find(signature)[1]
        further = origin_id(first, signature.origin) if first and signature.origin else None
        ids = filter(None, itertools.chain([agreed, further], usual))
        return next(bug for bug in ids if not self._value("SELECT 1 FROM bugs WHERE id = ?", bug))

    def file(self, signature: Signature, bug: str) -> None:
        """Files a signature under a bug. One that fits two families claims both weakly, until a
        clearer one settles it."""
        if self._of_caller(signature):  # its own keys are those of every caller
            return
        family, known = self._find(signature)
        if signature.origin:
            row = ORIGIN, f"{known or bug}-{signature.origin}", bug
            self._execute("INSERT OR IGNORE INTO signatures VALUES (?, ?, ?, 0, 0)", row)
            bug = known or bug
        weak = signature.other_family is not None
        families = [family] if known or not weak else [signature.family, signature.other_family]
        if not weak:
            self._execute(
                "DELETE FROM signatures WHERE bug = ? AND weak AND family != ?", (bug, family)
            )
        keys = filter(None, (signature.by_text, signature.by_position))
        for each, key in itertools.product(families, keys):
            self._execute(
                "INSERT INTO signatures VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET "
                "bug = ?3, has_text = ?4 OR (has_text AND bug = ?3), "
                "weak = ?5 AND (weak OR bug != ?3)",
                (each, key, bug, signature.by_text is not None, weak),
            )
        for key in signature.also:  # a key that another bug has stays with it
            self._execute(
                "INSERT OR IGNORE INTO signatures VALUES (?, ?, ?, 0, 0)", (family, key, bug)
            )
