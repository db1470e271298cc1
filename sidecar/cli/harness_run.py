"""One harness under `sidecar fuzz`: its fuzzers and its daemon, turn by turn."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping

from sidecar.cli.alarms import Alarms
from sidecar.cli.client import Client, wait_for_owed
from sidecar.cli.store import opened
from sidecar.cli.terminal import say, shown
from sidecar.launch.fuzzer import fuzzer_environment
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.project.fuzzers import SLOW_SEED, Fuzzer, fuzzers_for, settings_for
from sidecar.project.harnesses import Harness
from sidecar.store.progress import Progress
from sidecar.toolchain.flavours import FLAVOURS

_STOPPING_SECONDS = 10
_ENDING_WITH_US = ("setpriv", "--pdeathsig", "TERM", "--")
_REASON = re.compile(r"(?:PROGRAM ABORT|SYSTEM ERROR) : (.+)|ERROR: (.+)")


class HarnessRun:
    def __init__(self, harness: Harness, campaign: Campaign, flags: Mapping[str, object]) -> None:
        self.harness, self.campaign = harness, campaign
        self.trouble: str | None = None  # for which it gets no more turns
        self.had_turn = self.drained = False
        if all(FLAVOURS[kind].steers for kind in harness.builds):
            self.trouble = "has no sanitizer build"
        self._earlier_executions = self._executions()
        self._flags, self._has_slow_seed = flags, False
        self._running: dict[subprocess.Popen[bytes], Fuzzer] = {}
        self._client: Client | None = None
        self._alarms: Alarms | None = None

    @property
    def is_fuzzing(self) -> bool:
        return bool(self._running)

    @property
    def has_executed(self) -> bool:
        """Whether the tap has seen an execution in this run."""
        return self._executions() > self._earlier_executions

    def _executions(self) -> int:
        if not self.campaign.store.exists():
            return 0
        with opened(self.campaign.out, trusted=True) as (database, _):
            return Progress(database).executions().total()

    def start(self, cores: int) -> None:
        self._cores = cores
        harness, campaign = self.harness, self.campaign
        fuzzers = fuzzers_for(harness, campaign, cores, has_slow_seed=self._has_slow_seed)
        launch = fuzzers[0].launch
        client = self._client or Client(settings_for(harness, launch, self._flags), launch.target)
        try:
            if not client.is_connected:
                client.join()
        except SetupError as error:
            self._give_up("could not be checked", str(error))
            return
        self._client, warnings = client, [*launch.warnings, *client.welcome["warnings"]]
        if not self._alarms:
            for warning in warnings:
                say(f"{harness.name}: {warning}")
            self._alarms = Alarms(campaign, launch, warnings, f"{harness.name}: ")
        for each in fuzzers:
            with each.log.open("wb") as log:
                process = subprocess.Popen(
                    [*_ENDING_WITH_US, *each.launch.words],
                    cwd=each.directory,
                    env=fuzzer_environment(each.launch, each.variables, client.welcome["dial"]),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=0,  # libFuzzer leaves its workers running
                )
            self._running[process] = each
        self.had_turn = True

    def poll(self) -> None:
        """Replaces a daemon that has died, tells of trouble, and notices a fuzzer's end."""
        if not (self._running and self._client and self._alarms):
            return
        if not self._client.is_connected:
            with contextlib.suppress(SetupError, RuntimeError):
                self._client.join()
        if self._alarms.is_due:
            self._alarms.poll()
        ended = next((each for p, each in self._running.items() if p.poll() is not None), None)
        if not ended:
            return
        self.stop()
        log = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", ended.log.read_text(errors="replace")[-20_000:])
        if SLOW_SEED in log and not self._has_slow_seed:
            self._has_slow_seed = True
            self.start(self._cores)
            return
        reason = "".join(["", *_REASON.findall(log)][-1]).strip().rstrip(".") or "It gave no reason"
        self._give_up("lost its fuzzer", f"{reason}. See {shown(ended.log)}.")

    def _give_up(self, trouble: str, why: str) -> None:
        self.trouble = trouble
        say(f"{self.harness.name} {trouble}: {why}")

    def stop(self) -> None:
        """Ends its fuzzers."""
        for process in self._running:
            process.terminate()
        for process in self._running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOPPING_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._running.clear()

    def drain(self, seconds: float) -> None:
        """Waits for the checks that are owed, with a new daemon if its last has left."""
        if not self._client:
            return
        try:
            if not self._client.is_connected:
                self._client.join()
            self.drained = wait_for_owed(self._client, seconds, interruptible=False)
        except SetupError as error:
            self._give_up("could not be checked", str(error))

    def leave(self) -> None:
        """Ends its fuzzers and its daemon. What is owed stays on disk."""
        self.stop()
        if self._client:
            self._client.leave()
