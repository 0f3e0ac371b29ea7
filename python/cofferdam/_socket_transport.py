"""The transport to a service."""

from __future__ import annotations

from collections.abc import Callable

from ._endpoint import Endpoint
from ._transport import Ending
from ._websocket import WebSocket

_MESSAGE_SIZE = 1 << 18


class SocketTransport:
    """Carries the stream in a WebSocket's binary messages."""

    # Ctrl-C could cut even a short frame, so only the connection's own thread writes.
    atomic_size = 0

    def __init__(self, endpoint: Endpoint, route: str) -> None:
        self.peer = f"the service at {endpoint.name}"
        self._socket = WebSocket(endpoint, route, expects_pongs=True)
        self._unread = memoryview(b"")

    def open(self) -> None:
        self._socket.open()

    def read(self, size: int, /) -> bytes:
        return bytes(self._take(size))

    def readinto(self, room: memoryview, /) -> int:
        data = self._take(len(room))
        room[: len(data)] = data
        return len(data)

    def _take(self, size: int) -> memoryview:
        while not self._unread and (message := self._socket.receive()) is not None:
            self._unread = memoryview(message)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def write(self, buffers: list[bytes | memoryview]) -> None:
        for buffer in buffers:
            for start in range(0, len(buffer), _MESSAGE_SIZE):
                self._socket.send(memoryview(buffer)[start : start + _MESSAGE_SIZE])

    def write_at_once(self, data: bytes) -> bool:
        return False

    def end_input(self, wait_for_answers: Callable[[], None]) -> None:
        wait_for_answers()
        self._socket.begin_close()

    def abort(self) -> None:
        self._socket.abort()

    def finish(self, fault: str) -> Ending:
        self._socket.close()
        # If the runner has been closed, it does not matter how the connection then ended.
        return Ending(f"the connection to {self.peer} has ended: {fault or self._socket.end_reason}", not fault)
