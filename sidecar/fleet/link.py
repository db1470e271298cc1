"""A box's thread for the broker, so that the daemon never waits for it."""

import contextlib
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

import structlog

from sidecar.fleet import messages
from sidecar.fleet.broker import Broker, BrokerError
from sidecar.fleet.corrections import exchange_corrections
from sidecar.fleet.messages import BoxNews, BugNews, Outcome, Refused
from sidecar.fleet.naming import agree_on_id
from sidecar.model.causes import Correction
from sidecar.model.crash import Fault, Signature

_BEAT_SECONDS = 2
_POLL_SECONDS = 0.1  # while workers have batches of ours
_MAX_UNTOLD = 2048  # batches of checked patterns that wait for the broker to come back
_MAX_NAMED = 1 << 15

_T = TypeVar("_T")

log = structlog.get_logger()


class Link:
    """Talks to the broker. The daemon may read and set its public attributes at any time."""

    def __init__(self, broker: Broker, campaign: str, box: str) -> None:
        self.broker, self.campaign, self.box = broker, campaign, box
        self.wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self.epoch: bytes | None = None  # None while the broker is out of reach
        self.trouble: str | None = None
        self.slots: Mapping[str, int] = {}  # of the living workers, by build
        self.outcomes: deque[Outcome] = deque()
        self.expects_outcomes = False
        self.news: BoxNews | None = None
        self.bugs: Mapping[str, BugNews] = {}
        self.bug_keys: Mapping[str, Sequence[str]] = {}  # for sidecar:ids, by its values
        self.corrections: Mapping[str, Correction] = {}  # this box's
        self.fleet_corrections: Mapping[str, Correction] = {}
        self.ids: dict[Signature, str] = {}  # as agreed with the fleet

        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        self._untold: deque[tuple[str, list[bytes]]] = deque()
        self._told_bugs: dict[str, BugNews] = {}
        self._last_epoch = b""
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self) -> None:
        """Starts the thread and waits briefly, or the first jobs would go without the fleet."""
        self._thread.start()
        futures.wait([self.call(lambda: None)], 1)

    def close(self) -> None:
        """Ends the thread, with a moment for its last news."""
        self.news = self.news and self.news.model_copy(update={"running": False})
        self._calls.put(None)
        if self._thread.is_alive():
            self._thread.join(_BEAT_SECONDS)
        if not self._thread.is_alive():
            os.close(self.wakeup)

    def call(self, action: Callable[[], _T]) -> Future[_T]:
        """Has the thread do `action`. The future is cancelled if the broker fails."""
        future: Future[_T] = Future()
        self._calls.put((action, future))
        return future

    def mark_checked(self, scope: str, patterns: list[bytes]) -> None:
        if patterns:
            self._untold.append((scope, patterns))
            self.call(lambda: None)

    def name(self, faults: Iterable[Fault]) -> None:
        """Learns the fleet's ids for them. It may wait, so it is not for the main thread."""
        with contextlib.suppress(BrokerError), self.broker.talking():
            for signature in {fault.signature for fault in faults}:
                if self.epoch and signature not in self.ids and len(self.ids) < _MAX_NAMED:
                    self.ids[signature] = agree_on_id(self.broker, self.campaign, signature)

    def _serve(self) -> None:
        beat_at = 0.0
        while True:
            pause = _POLL_SECONDS if self.expects_outcomes else beat_at - time.monotonic()
            try:
                call = self._calls.get(timeout=max(pause, 0))
            except queue.Empty:
                call = lambda: None, Future()
            try:
                with self.broker.talking():
                    if call is None or time.monotonic() >= beat_at:
                        beat_at = time.monotonic() + _BEAT_SECONDS
                        self._beat()
                    if self.epoch:
                        while self._untold:
                            self.broker.mark_checked(*self._untold[0])
                            self._untold.popleft()
                        if call:
                            self._answer(*call)
            except BrokerError as error:
                self._fail(error)
                beat_at = time.monotonic() + _BEAT_SECONDS
            if call is None:
                self.broker.close()
                return
            if call[1].cancel():  # only if it was not done
                call[1].set_running_or_notify_cancel()
                while len(self._untold) > _MAX_UNTOLD:
                    self._untold.popleft()

    def _answer(self, action: Callable[[], Any], future: Future[Any]) -> None:
        result = action()
        future.set_result(result)
        for raw in self.broker.collect(self.box) if self.expects_outcomes else ():
            try:
                outcome = messages.unpack(Outcome, raw)
            except Refused as why:
                log.warning(f"a worker's answer is refused: {why}")
                continue
            self.name(outcome.faults)
            self.outcomes.append(outcome)
        if result is not None or self.outcomes:
            os.eventfd_write(self.wakeup, 1)

    def _fail(self, error: BrokerError) -> None:
        if self.epoch or not self.trouble:
            log.warning(f"{error} Until then this box checks everything itself.")
        self.epoch, self.slots, self.trouble = None, {}, f"{error} This box checks alone."
        os.eventfd_write(self.wakeup, 1)

    def _beat(self) -> None:
        broker, news = self.broker, self.news
        epoch, now = broker.greet()
        if epoch != self._last_epoch:
            self._told_bugs, self._last_epoch = {}, epoch
        changed = {key: bug for key, bug in self.bugs.items() if self._told_bugs.get(key) != bug}
        for value, keys in self.bug_keys.items():
            if value.rstrip("+") not in self._told_bugs:
                broker.bug_ids(self.campaign, keys, value)
        broker.tell(f"bugs:{self.box}", changed)
        self._told_bugs |= changed
        self.fleet_corrections = exchange_corrections(broker, self.campaign, self.corrections)
        if news:
            broker.tell("boxes", {self.box: news.model_copy(update={"at": now})})
            self.slots = broker.slots([build.id for build in news.builds], now)
        if not self.epoch:
            log.info("joined the fleet", broker=broker.address, campaign=self.campaign)
        self.epoch, self.trouble = epoch, None
