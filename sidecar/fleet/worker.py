"""`sidecar worker`: lends this machine's cores to the boxes whose builds it has."""

import contextlib
import functools
import math
import os
import secrets
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import structlog

from sidecar.bindings.cpu import usable_cores
from sidecar.check.checker import Checker
from sidecar.check.loop import CheckLoop
from sidecar.execute.executor import Engines
from sidecar.fleet import messages
from sidecar.fleet.broker import ALIVE_SECONDS, Broker, BrokerError, Delivery
from sidecar.fleet.messages import Batch, Outcome, Refused, WorkerNews
from sidecar.fleet.news import build_news
from sidecar.fleet.remote import RemoteChecker
from sidecar.fleet.view import View
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.text import printable

_BEAT_SECONDS = 1
_LOOK_SECONDS, _LOOK_AGAIN_SECONDS = 1, 30  # at the boxes: before one has fitted, and after

log = structlog.get_logger()


class Worker:
    """Takes batches from the broker, and answers them. `settings.out` is its scratch folder."""

    def __init__(
        self, broker: Broker, settings: Settings, engines: Engines, stopping: threading.Event
    ) -> None:
        self._broker, self._settings, self._engines = broker, settings, engines
        self._stopping, self._id = stopping, secrets.token_hex(8)
        self._jobs = settings.jobs or math.ceil(usable_cores())
        self._held: list[Delivery] = []  # taken, and not yet answered
        self._answered = threading.Event()
        self._checks = 0
        self._has_fitted = False
        self._look_at = 0.0
        self._said: dict[str, str | None] = {}  # the present warning, by topic

    def serve(self) -> None:
        """Works until it is stopped. Raises SetupError if it cannot join, or fits no box."""
        with self._broker.talking():
            self._broker.greet()
        try:
            while not self._stopping.is_set():
                self._serve_these_builds()
                self._stopping.wait(_BEAT_SECONDS)  # for the linker
        finally:
            with contextlib.suppress(BrokerError), self._broker.talking():
                self._broker.forget("workers", [self._id])

    def _serve_these_builds(self) -> None:
        scratch, self._held = self._settings.out, []
        with contextlib.ExitStack() as stack:
            remote = RemoteChecker(self._settings, self._engines, self._jobs)
            stack.callback(remote.close)
            builds, taken = remote.builds, deque[Delivery]()
            for checker in builds.values():
                checker.try_starting(scratch)
            self._beat(builds)
            stack.callback((loop := CheckLoop(remote, remote.checkers, remote.file, scratch)).close)
            ending, thread = threading.Event(), stack.enter_context(ThreadPoolExecutor(1))
            stack.callback(ending.set)
            taker = thread.submit(self._take, builds, taken, loop.wakeup, ending)
            names = {each.build.name: each.build.fingerprint for each in builds.values()}
            log.info("worker started", broker=self._broker.address, jobs=self._jobs, **names)
            beat_at = time.monotonic()
            while not self._stopping.is_set() and not taker.done():
                select.select([loop.wakeup], [], [], _BEAT_SECONDS / 4)
                loop.file_results()
                while taken:
                    self._accept(taken.popleft(), remote)
                loop.start_jobs()
                if time.monotonic() >= beat_at + _BEAT_SECONDS:
                    if not all(checker.is_current for checker in builds.values()):
                        log.info("a build has changed")
                        break
                    beat_at = time.monotonic()
                    self._beat(builds)
        taker.result()

    def _take(
        self,
        builds: Mapping[str, Checker],
        taken: deque[Delivery],
        wakeup: int,
        ending: threading.Event,
    ) -> None:
        """Waits for batches while a job is free, in a thread of its own."""
        rescue_at = 0.0
        while not ending.is_set():
            self._answered.clear()
            if len(self._held) >= self._jobs:
                self._answered.wait(_BEAT_SECONDS / 4)
                continue
            rescuing = time.monotonic() >= rescue_at
            try:
                with self._broker.talking():
                    got = self._broker.take(builds, self._id, abandoned=rescuing)
            except BrokerError:  # which the beat tells of
                ending.wait(_BEAT_SECONDS)
                continue
            if rescuing and not got:
                rescue_at = time.monotonic() + _BEAT_SECONDS
            self._held.extend(got)
            taken.extend(got)
            os.eventfd_write(wakeup, len(got))

    def _accept(self, delivery: Delivery, remote: RemoteChecker) -> None:
        try:
            batch = messages.unpack(Batch, delivery.message)
        except Refused as why:
            self._say("batch", f"A batch is refused: {why}")
            self._answer(delivery, None, why)
        else:
            remote.add(delivery.build, batch, functools.partial(self._answer, delivery, batch))

    def _answer(
        self, delivery: Delivery, batch: Batch | None, outcome: Outcome | Exception
    ) -> None:
        """Sends a box its outcome, or else an empty one, and removes its batch."""
        self._held.remove(delivery)
        self._answered.set()
        answer = outcome.packed() if isinstance(outcome, Outcome) else None
        if batch and answer:
            self._checks += len(batch.inputs)
        elif batch:
            self._say("batch", f"A batch goes back to its box: {outcome}")
        with contextlib.suppress(BrokerError), self._broker.talking():
            if batch:
                if not answer or len(answer) > messages.MAX_MESSAGE_BYTES:
                    answer = Outcome(ticket=batch.ticket).packed()
                self._broker.answer(batch.box, answer)
            self._broker.remove(delivery.build, delivery.entry)

    def _beat(self, builds: Mapping[str, Checker]) -> None:
        """Tells the fleet that this worker lives, and what it has."""
        broker, slots = self._broker, [f"{self._id}.{number}" for number in range(self._jobs)]
        try:
            with broker.talking():
                _, now = broker.greet()
                if time.monotonic() >= self._look_at:
                    self._compare_builds(builds)
                for delivery in list(self._held):
                    broker.hold(delivery, self._id)
                broker.offer_slots(builds, slots, now + ALIVE_SECONDS)
                news = WorkerNews(
                    name=printable(socket.gethostname()),
                    at=now,
                    builds=build_news(builds.values()),
                    jobs=self._jobs,
                    checks=self._checks,
                )
                broker.tell("workers", {self._id: news})
        except BrokerError as error:
            self._say("broker", f"{error} The worker waits for it.")
        else:
            self._say("broker", None)

    def _say(self, topic: str, warning: str | None) -> None:
        """Logs a warning once for as long as it holds, whatever else is said meanwhile."""
        if warning and warning != self._said.get(topic):
            log.warning(warning)
        self._said[topic] = warning

    def _compare_builds(self, ours: Mapping[str, Checker]) -> None:
        """Refuses a build that no box has. Once one has fitted, it warns and awaits a rebuild."""
        view = View(self._broker)
        view.forget_the_dead()
        theirs = [
            build for box in view.boxes.values() if view.is_running(box) for build in box.builds
        ]
        fitting = {ours[each.id].build.path for each in theirs if each.id in ours}
        self._has_fitted |= bool(fitting)
        pause = _LOOK_AGAIN_SECONDS if self._has_fitted else _LOOK_SECONDS
        self._look_at = time.monotonic() + pause
        builds = (each.build for each in ours.values())
        odd = next((build for build in builds if build.path not in fitting), None)
        if not theirs or not odd:
            self._say("builds", None)
            return
        ids = ", ".join(sorted({f"{each.name} {each.file_id}" for each in theirs}))
        why = f"its build id is {odd.fingerprint}, and the boxes have {ids}. Copy their build here."
        if any(each.file_id == odd.fingerprint for each in theirs):
            why = (
                "the boxes run it with other arguments, libraries or AFL_TARGET_ENV, or another "
                "--reuse. Give their arguments after `--`."
            )
        if not self._has_fitted:
            raise SetupError(f"{odd.path} is refused: {why}")
        self._say("builds", f"{odd.path} gets no work: {why}")
