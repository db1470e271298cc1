"""Shares what users have merged and split. Each box keeps all of it, so the broker may lose it."""

import contextlib
import re
from collections.abc import Mapping

from sidecar.fleet import messages
from sidecar.fleet.broker import Broker
from sidecar.fleet.messages import CorrectionNews, Refused
from sidecar.model.causes import Correction, latest


def hear_corrections(broker: Broker, campaign: str) -> dict[str, Correction]:
    heard = {}
    for bug, raw in broker.hear(f"corrections:{campaign}").items():
        with contextlib.suppress(Refused):
            if re.fullmatch("[0-9a-f]{10}", bug):
                heard[bug] = Correction(**messages.unpack(CorrectionNews, raw).model_dump())
    return heard


def exchange_corrections(
    broker: Broker, campaign: str, own: Mapping[str, Correction]
) -> dict[str, Correction]:
    """Tells the fleet those that are later than its own, and returns the latest of both."""
    heard = hear_corrections(broker, campaign)
    both = latest(heard, own)
    news = {bug: CorrectionNews(**c._asdict()) for bug, c in both.items() if c != heard.get(bug)}
    broker.tell(f"corrections:{campaign}", news)
    return both
