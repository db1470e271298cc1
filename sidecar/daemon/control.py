"""The socket through which `sidecar run` is a daemon's client. Internal.

Each request and each answer is one line of JSON. A client counts from `join` until it hangs up.

    join     builds, corpus, target  refused, with `error`, if the builds differ from the daemon's
    settle                           `left`: what remains of the work owed at the first such request
    leave                            `last`: whether the daemon now ends
"""

import contextlib
import json
import os
import selectors
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sidecar.model.campaign import Campaign

PROTOCOL = 1
Message = dict[str, Any]


@contextlib.contextmanager
def socket_address(campaign: Campaign) -> Iterator[str]:
    """Names the socket by way of a descriptor, since an address holds only 108 bytes."""
    folder = os.open(campaign.home, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{campaign.socket.name}"
    finally:
        os.close(folder)


@dataclass(eq=False)
class Peer:
    connection: socket.socket
    received: bytes = b""
    joined: bool = False
    left: Callable[[], int] | None = None  # of the work that it waits for


class ControlServer:
    def __init__(
        self,
        campaign: Campaign,
        selector: selectors.BaseSelector,
        answer: Callable[[Peer, Message], Message],
    ) -> None:
        self.peers: list[Peer] = []
        self._campaign = campaign
        self._selector = selector
        self._answer = answer
        campaign.socket.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.setblocking(False)
        with socket_address(campaign) as address:
            self._listener.bind(address)
        campaign.socket.chmod(0o600)
        self._listener.listen(128)
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            peer = Peer(self._listener.accept()[0])
            peer.connection.setblocking(False)
            self.peers.append(peer)
            self._selector.register(peer.connection, selectors.EVENT_READ, lambda: self._read(peer))

    def _read(self, peer: Peer) -> None:
        try:
            more = peer.connection.recv(1 << 16)
            *lines, peer.received = (peer.received + more).split(b"\n")
            for line in lines:
                answer = json.dumps(self._answer(peer, json.loads(line)))
                peer.connection.sendall(f"{answer}\n".encode(), socket.MSG_NOSIGNAL)
        except (OSError, ValueError, LookupError, TypeError):
            more = b""
        if not more:
            self.peers.remove(peer)
            self._selector.unregister(peer.connection)
            peer.connection.close()

    def stop_listening(self, *, unlink: bool) -> None:
        self._listener.close()
        if unlink:
            self._campaign.socket.unlink(missing_ok=True)

    def hang_up(self) -> None:
        for peer in self.peers:
            peer.connection.close()
