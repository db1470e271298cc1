"""`sidecar worker`: lends this machine's cores to the boxes whose builds it has."""

import contextlib
import math
import secrets
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import structlog

from sidecar.execution.forkserver import Cancel
from sidecar.execution.runner import BuildRunner
from sidecar.fleet import messages
from sidecar.fleet.broker import ALIVE_SECONDS, Broker, BrokerError, Delivery
from sidecar.fleet.lender import Lender, Shelf
from sidecar.fleet.member import build_news
from sidecar.fleet.messages import Batch, Outcome, Refused, WorkerNews
from sidecar.fleet.view import View
from sidecar.model.errors import BuildError, Cancelled, SetupError
from sidecar.model.settings import Settings
from sidecar.model.text import printable
from sidecar.selection.budget import usable_cores

_BEAT_SECONDS = 1
_LOOK_SECONDS, _LOOK_AGAIN_SECONDS = 1, 30  # at the boxes: before one has fitted, and after

log = structlog.get_logger()


class Worker:
    """`settings.out` is a folder to work in."""

    def __init__(self, broker: Broker, settings: Settings, stopping: threading.Event) -> None:
        self._broker, self._settings, self._stopping = broker, settings, stopping
        self._id = secrets.token_hex(8)
        jobs = settings.jobs or math.ceil(usable_cores())
        self._held: dict[str, list[Delivery]] = {f"{self._id}.{n}": [] for n in range(jobs)}
        self._checks = 0
        self._has_fitted = False
        self._look_at = 0.0
        self._said: str | None = None

    def serve(self) -> None:
        """Until it is stopped. Raises SetupError if it cannot join, or no box has its builds."""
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
        with contextlib.ExitStack() as stack:
            shelf = stack.enter_context(contextlib.closing(Shelf(self._settings)))
            for checker in shelf.checkers.values():
                with BuildRunner(checker.recipe, self._settings.out) as runner:
                    runner.start()
            self._beat(shelf)
            cancel, ending = stack.enter_context(contextlib.closing(Cancel())), threading.Event()
            threads = stack.enter_context(ThreadPoolExecutor(len(self._held)))
            stack.callback(cancel.set)
            stack.callback(ending.set)
            jobs = [threads.submit(self._work, slot, shelf, cancel, ending) for slot in self._held]
            names = {each.build.name: each.build.fingerprint for each in shelf.checkers.values()}
            log.info("worker started", broker=self._broker.address, jobs=len(jobs), **names)
            while not self._stopping.wait(_BEAT_SECONDS):
                for job in jobs:
                    if job.done():
                        job.result()
                if not all(checker.is_current for checker in shelf.checkers.values()):
                    log.info("a build has changed")
                    return
                self._beat(shelf)

    def _beat(self, shelf: Shelf) -> None:
        broker = self._broker
        try:
            with broker.talking():
                _, now = broker.greet()
                if time.monotonic() >= self._look_at:
                    self._compare_builds(shelf)
                for slot, deliveries in self._held.items():
                    for delivery in list(deliveries):
                        broker.hold(delivery, slot)
                broker.offer_slots(shelf.checkers, self._held, now + ALIVE_SECONDS)
                news = WorkerNews(
                    name=printable(socket.gethostname()),
                    at=now,
                    builds=list(map(build_news, shelf.checkers.values()))[:64],
                    jobs=len(self._held),
                    checks=self._checks,
                )
                broker.tell("workers", {self._id: news})
        except BrokerError as error:
            self._say(f"{error} The worker waits for it.")

    def _say(self, warning: str | None) -> None:
        if warning and warning != self._said:
            log.warning(warning)
        self._said = warning

    def _compare_builds(self, shelf: Shelf) -> None:
        """Once a box has fitted, a mismatch is most likely a rebuild that is on its way."""
        view = View(self._broker)
        view.forget_the_dead()
        theirs = [
            build for box in view.boxes.values() if view.is_running(box) for build in box.builds
        ]
        fitting = {
            shelf.checkers[each.id].build.path for each in theirs if each.id in shelf.checkers
        }
        self._has_fitted |= bool(fitting)
        pause = _LOOK_AGAIN_SECONDS if self._has_fitted else _LOOK_SECONDS
        self._look_at = time.monotonic() + pause
        builds = (each.build for each in shelf.checkers.values())
        odd = next((build for build in builds if build.path not in fitting), None)
        if not theirs or not odd:
            self._say(None)
            return
        ids = ", ".join(sorted({f"{each.name} {each.file_id}" for each in theirs}))
        why = f"its build id is {odd.fingerprint}, and the boxes have {ids}. Copy their build here."
        if any(each.file_id == odd.fingerprint for each in theirs):
            why = (
                "the boxes run it with other arguments or another --reuse. Give theirs after `--`."
            )
        if not self._has_fitted:
            raise SetupError(f"{odd.path} is refused: {why}")
        self._say(f"{odd.path} gets no work: {why}")

    def _work(self, slot: str, shelf: Shelf, cancel: Cancel, ending: threading.Event) -> None:
        lender, rescue_at = Lender(shelf, self._settings.out, cancel), 0.0
        with contextlib.closing(lender), contextlib.suppress(Cancelled):
            while not ending.is_set():
                rescuing = time.monotonic() >= rescue_at
                try:
                    with self._broker.talking():
                        held = self._broker.take(shelf.checkers, slot, abandoned=rescuing)
                    if rescuing and not held:
                        rescue_at = time.monotonic() + _BEAT_SECONDS
                    self._held[slot] = held
                    for delivery in held:
                        self._deliver(lender, delivery)
                except BrokerError:  # which the beat tells of
                    ending.wait(_BEAT_SECONDS)
                finally:
                    self._held[slot] = []

    def _deliver(self, lender: Lender, delivery: Delivery) -> None:
        try:
            batch = messages.unpack(Batch, delivery.message)
        except Refused as why:
            self._say(f"A batch is refused: {why}")
            batch = None
        answer = batch and self._answer(lender, delivery.build, batch)
        with self._broker.talking():
            if batch and answer:
                self._broker.answer(batch.box, answer)
            self._broker.remove(delivery.build, delivery.entry)

    def _answer(self, lender: Lender, build: str, batch: Batch) -> bytes:
        try:
            answer = lender.check(build, batch).packed()
            self._checks += len(batch.inputs)
            if len(answer) <= messages.MAX_MESSAGE_BYTES:
                return answer
        except (BuildError, OSError) as error:
            self._say(f"A batch goes back to its box: {error}")
        return Outcome(ticket=batch.ticket).packed()
