"""A forward for a sandbox of a service. Each client of the port gets a WebSocket, and a thread for each direction."""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import socket
import struct
import threading
import time

from ._endpoint import Endpoint
from ._errors import CofferdamError
from ._steps import Steps
from ._threads import disown_after_fork, no_fork, start_thread
from ._waiting import Event
from ._websocket import WebSocket

_PIECE_SIZE = 1 << 18
_RESET_AT_CLOSE = struct.pack("HH" if os.name == "nt" else "ii", 1, 0)
_STOP_CHECK_INTERVAL = 0.5
"""Nothing wakes a thread that waits to send to a client, except what the client would take for a proper end."""


class _Relay:
    def __init__(self, client: socket.socket, tunnel: WebSocket) -> None:
        self.ended = Event()
        self._client = client
        self._tunnel = tunnel
        self._is_stopped = False
        disown_after_fork(self)

    def stop(self) -> None:
        """Resets the client soon."""
        self._is_stopped = True
        self._tunnel.abort()

    def disown(self) -> None:
        self._client.close()

    def start(self) -> None:
        try:
            start_thread(self._relay)
        except RuntimeError:  # There are too many threads.
            self._end(None)

    def _relay(self) -> None:
        sender = None
        with contextlib.suppress(CofferdamError, OSError, RuntimeError):
            self._client.settimeout(_STOP_CHECK_INTERVAL)
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._tunnel.open()
            sender = start_thread(self._relay_to_sandbox)
            while (message := self._tunnel.receive()) is not None:
                self._send_to_client(message)
        self._end(sender)

    def _send_to_client(self, message: bytes) -> None:
        if not message:
            self._client.shutdown(socket.SHUT_WR)
        rest = memoryview(message)
        while rest:
            if self._is_stopped:
                raise ConnectionAbortedError
            with contextlib.suppress(TimeoutError):
                rest = rest[self._client.send(rest) :]

    def _relay_to_sandbox(self) -> None:
        while not self._is_stopped:
            try:
                data = self._client.recv(_PIECE_SIZE)
            except TimeoutError:
                continue
            except OSError:
                self.stop()
                return
            if self._is_stopped or not self._tunnel.send(data) or not data:
                return

    def _end(self, sender: threading.Thread | None) -> None:
        self.stop()
        self._tunnel.close()
        with contextlib.suppress(OSError):
            if self._tunnel.close_code != 1000:
                self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)
            # This wakes the other thread, and sends nothing.
            self._client.shutdown(socket.SHUT_RD)
        if sender:
            sender.join()
        self._client.close()
        self.ended.set()


class Listener:
    """Listens on 127.0.0.1 from its construction on, and relays each connection to a route of the service."""

    def __init__(self, endpoint: Endpoint, route: str, local_port: int) -> None:
        self.ended = Event()
        """Is set once the port is free, and every client has been reset."""
        self._endpoint = endpoint
        self._route = route
        self._relays: set[_Relay] = set()
        with no_fork:
            try:
                self._socket = socket.create_server(("127.0.0.1", local_port), backlog=socket.SOMAXCONN)
            except OSError as error:
                number = error.errno or errno.EADDRNOTAVAIL
                raise OSError(number, f"cannot listen on 127.0.0.1:{local_port}: {os.strerror(number)}") from None
            self._stop_signal, self._stopper = socket.socketpair()
            disown_after_fork(self)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        start_thread(self._listen)

    def release(self) -> None:
        self._stopper.close()

    def close(self) -> Steps[None]:
        self.release()
        yield self.ended

    def disown(self) -> None:
        self.ended.is_set = True
        for each in (self._socket, self._stop_signal, self._stopper):
            each.close()

    def _listen(self) -> None:
        with self._socket, self._stop_signal, selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            selector.register(self._stop_signal, selectors.EVENT_READ)
            while all(key.fileobj is self._socket for key, _ in selector.select()):
                self._accept()
        relays = self._relays.copy()
        for relay in relays:
            relay.stop()
        for relay in relays:
            relay.ended.wait()
        self.ended.set()

    def _accept(self) -> None:
        try:
            with no_fork:
                relay = _Relay(self._socket.accept()[0], WebSocket(self._endpoint, self._route, expects_pongs=False))
        except (BlockingIOError, ConnectionError):
            return
        except OSError:
            # The process has run out of descriptors, so the client stays in the queue.
            time.sleep(0.1)
            return
        self._relays.add(relay)
        relay.ended.when_set(lambda: self._relays.discard(relay))
        relay.start()
