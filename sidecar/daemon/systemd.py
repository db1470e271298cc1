"""Tells systemd how the daemon is doing; see sd_notify(3). Without systemd, it does nothing."""

import contextlib
import os
import socket
import time

from sidecar.model.text import printable


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        microseconds = os.environ.get("WATCHDOG_USEC", "")
        self._beat = int(microseconds) / 4e6 if watched and microseconds.isdecimal() else None
        self._due = 0.0
        self._status = ""

    def __bool__(self) -> bool:
        return bool(self._address)

    def _send(self, *lines: str) -> None:
        if not self._address:
            return
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as way:
            way.settimeout(1)
            way.sendto("\n".join(lines).encode(), self._address)

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self._send(f"STATUS={printable(text)[:1000]}")

    def alive(self) -> None:
        """Feeds the watchdog. Call it from the main loop, which is what may hang."""
        if self._beat and time.monotonic() >= self._due:
            self._due = time.monotonic() + self._beat
            self._send("WATCHDOG=1")
