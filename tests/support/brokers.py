"""A real Redis or Valkey server on loopback, of a test's or a benchmark's own."""

import contextlib
import shutil
import socket
import subprocess
import time

import redis


class Server:
    """`tls` is a certificate and its key."""

    def __init__(self, folder, *, password=None, tls=None):
        program = shutil.which("valkey-server") or shutil.which("redis-server")
        assert program, "redis-server is not installed; run the tests with scripts/test"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._words = [program, "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        self._words += ("--requirepass", password) if password else ()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        if tls:
            self._words += ("--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no")
            self._words += ("--tls-cert-file", tls[0], "--tls-key-file", tls[1])
            self.url = f"{self.url.replace('redis', 'rediss', 1)}?ssl_ca_certs={tls[0]}"
        else:
            self._words += ("--port", self.port)
        self.client = redis.Redis.from_url(self.url, protocol=2)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def start(self):
        """Empty, on the same port."""
        self.process = subprocess.Popen(list(map(str, self._words)), stdout=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None, "the server did not start"
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()
