"""One id for a bug on every box.

An id follows from the signature, so boxes mostly agree by themselves. They do not where only some
have the source, or where they first see one bug through different sanitizers.
"""

import re

from sidecar.fleet.broker import Broker
from sidecar.model.crash import Signature
from sidecar.store.identity import ORIGIN, is_other_code, keys_of, origin_id, usual_id

_VALUE = re.compile(r"(?P<id>[0-9a-f]{10})(?P<has_text>\+?)")


def agree_on_id(broker: Broker, campaign: str, signature: Signature) -> str:
    keys = list(keys_of(signature))
    names, mark = [" ".join(each) for each in keys], "+" * bool(signature.by_text)

    def first_fit() -> str | None:
        for (_, key), value in zip(keys, broker.bug_ids(campaign, names, None), strict=True):
            found = _VALUE.fullmatch(value or "")
            if found and not is_other_code(signature, key, has_text=bool(found["has_text"])):
                return found["id"]
        return None

    if not (bug := first_fit()):
        # Every box knows the position, so of two that ask at once, the first to claim it wins.
        place = [f"{signature.family} {signature.by_position}"]
        broker.bug_ids(campaign, place, usual_id(signature) + mark)
        bug = first_fit() or usual_id(signature)
    own = [name for name in names if name.startswith(f"{signature.family} ")]
    broker.bug_ids(campaign, own, bug + mark)
    if signature.origin:
        (first,) = broker.bug_ids(campaign, [f"{ORIGIN} {bug}"], signature.origin)
        return bug if first == signature.origin else origin_id(bug, signature.origin)
    return bug
