"""Stands before a daemon's socket, notes what passes, and gives each inference a fixed time.

Inferences take that time one after another, as on a GPU, but take no core for it.
"""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import msgpack


def _spawn(function: Any, *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _hang_up(*streams: socket.socket) -> None:
    for stream in streams:
        with suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, daemon: str) -> None:
        self.socket = f"{daemon}.relay"
        self.delay = 0.0
        self.calls: list[tuple[str, dict[str, Any]]] = []
        self._daemon = daemon
        self._gpu = ThreadPoolExecutor(1)
        self._listener = socket.create_server(self.socket, family=socket.AF_UNIX)
        _spawn(self._accept)

    def seen(self, method: str) -> list[dict[str, Any]]:
        return [arguments for called, arguments in self.calls if called == method]

    def drain(self) -> None:
        self.delay = 0
        self._gpu.submit(self.calls.clear).result()

    def _accept(self) -> None:
        while True:
            _spawn(self._requests, self._listener.accept()[0])

    def _requests(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as daemon, suppress(OSError):
            daemon.connect(self._daemon)
            _spawn(self._replies, daemon, client)
            unpacker, sending = msgpack.Unpacker(), threading.Lock()

            def forward(message: list[Any], delay: float) -> None:
                time.sleep(delay)
                with sending:
                    daemon.sendall(msgpack.packb(message))

            while chunk := client.recv(1 << 16):
                unpacker.feed(chunk)
                for message in unpacker:
                    self.calls.append((message[2], message[3][0]))
                    if message[2] == "infer":
                        self._gpu.submit(forward, message, self.delay)
                    else:
                        forward(message, 0)
            _hang_up(daemon)

    def _replies(self, daemon: socket.socket, client: socket.socket) -> None:
        with suppress(OSError):
            while chunk := daemon.recv(1 << 16):
                client.sendall(chunk)
        _hang_up(client)
