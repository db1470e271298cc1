"""The daemon's end of a campaign's rings, without a daemon."""

import contextlib
import tempfile
from pathlib import Path

from sidecar.bindings import drain
from sidecar.intake.rings import SHM_FOLDER, Buffer, Rings
from sidecar.intake.seen import SeenPatterns
from sidecar.model.campaign import Campaign
from support.tap import Tap


class Bench:
    """A campaign of its own, which leaves nothing behind."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self.campaign = Campaign.at(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self.campaign.home.mkdir()
        self.dial = drain.Dial(max_rank=1)
        self.buffer = Buffer()
        self.rings = Rings(self.campaign)
        self.seen = SeenPatterns(self.campaign.seen)

    def tap(self, **how):
        return self._stack.enter_context(Tap(self.campaign, **{"ring_kb": 64, **how}))

    def files(self):
        return sorted(Path(SHM_FOLDER).glob(f"{self.campaign.ring_prefix}*"))

    def visit(self, **dial):
        """Finds the rings and sets their dials. Returns the rings."""
        for name, value in dial.items():
            setattr(self.dial, name, value)
        self.rings.discover()
        for ring in self.rings:
            ring.visit(self.dial)
        return list(self.rings)

    def peek(self, ring, max_rank=drain.EVERY_RANK):
        """None if there is no record to read."""
        self.seen.make_room()
        if not ring.peek(self.seen.table, self.seen.novelty(ring.binary_id), max_rank, self.buffer):
            return None
        return self.buffer.executions(bitmaps=True)

    def drain(self, max_rank=drain.EVERY_RANK):
        executions = []
        for ring in self.visit():
            while not ring.damaged and (batch := self.peek(ring, max_rank)) is not None:
                executions += batch
                ring.commit(self.seen.table, self.buffer)
        return executions

    def ranks(self):
        return [(execution.input, execution.rank) for execution in self.drain()]

    def tally(self):
        (ring,) = self.visit()
        return ring.tally()

    def restart(self):
        self.rings.close()
        self.seen.close()
        self.rings = Rings(self.campaign)
        self.seen = SeenPatterns(self.campaign.seen)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rings.close()
        self.seen.close()
        self._stack.close()
        for file in self.files():
            file.unlink()
