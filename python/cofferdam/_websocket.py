"""A WebSocket to a service, on which one thread can receive while another one sends.

The `websockets` library speaks the protocol, and this module moves the bytes. The library's own client for threads
would add a thread to the path of each answer, and could not be let go of in a forked child.
"""

from __future__ import annotations

import contextlib
import json
import logging
import socket
import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._endpoint import Endpoint
from ._errors import CofferdamError, ProgramError, RefusedError
from ._layers import Plain, Tls
from ._threads import disown_after_fork, no_fork

if TYPE_CHECKING:
    from websockets.client import ClientProtocol
    from websockets.http11 import Response

PATIENCE = 20.0
"""The seconds that connecting may take, and those of silence after which the service is pinged."""
_SILENT_PERIODS = 4
_RECEIVE_SIZE = 1 << 18
_MAX_MESSAGE = 1 << 30
_DATA_OPCODES = (0, 1, 2)
# The library's debug log would show the key, and all data.
_no_log = logging.Logger("cofferdam.websocket")
_no_log.disabled = True


def _closed_socket() -> socket.socket:
    with socket.socket() as closed:
        return closed


class WebSocket:
    """With `expects_pongs`, a service that stays silent counts as lost. Without it, it may stop reading for long."""

    def __init__(self, endpoint: Endpoint, route: str, *, expects_pongs: bool) -> None:
        self.close_code: int | None = None
        """The code with which the service has closed it, if it has."""
        self.end_reason = "it was closed here"
        self._endpoint = endpoint
        self._route = route
        self._expects_pongs = expects_pongs
        self._socket = _closed_socket()
        self._layer = Plain()
        self._is_aborted = False
        self._fragments: list[bytes] = []
        self._messages: deque[bytes] = deque()
        # The first lock is never held while waiting. The second keeps what is sent in order.
        self._state = threading.RLock()
        self._sending = threading.Lock()
        disown_after_fork(self)

    def open(self) -> None:
        """Blocks until the service has accepted it, or raises a CofferdamError."""
        endpoint = self._endpoint
        try:
            self._protocol = self._make_protocol()
            if endpoint.uses_tls:
                self._layer = Tls(endpoint.tls_context(), endpoint.host)
            self._connect()
            self._shake_hands()
            return
        except CofferdamError:
            raise
        except (ImportError, OSError) as error:
            cause = endpoint.without_key(str(error))
        raise ProgramError(f"cannot connect to {endpoint.name}: {cause}")

    def send(self, message: bytes | memoryview) -> bool:
        """Blocks while the service does not read. Returns False if the WebSocket has ended."""
        with self._sending:
            with self._state:
                if self._is_aborted or self._protocol.close_sent is not None:
                    return False
                self._protocol.send_binary(message)
            is_sent = self._flush()
        self._send_control_frames()
        return is_sent

    def receive(self) -> bytes | None:
        """Returns the next message, or None at the end."""
        while not self._messages:
            if self._is_aborted or self.close_code is not None:
                return None
            try:
                self._receive_frames()
            except OSError as error:
                self._fail(error.strerror or str(error))
        return self._messages.popleft()

    def begin_close(self) -> None:
        """Asks the service to close it, which ends `receive`."""
        with self._sending:
            with self._state:
                if not self._is_aborted and self._protocol.close_sent is None:
                    self._protocol.send_close(1000)
            self._flush()

    def abort(self) -> None:
        """Ends it at once, and wakes the threads that use it."""
        with self._state, contextlib.suppress(OSError):
            self._is_aborted = True
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Frees the socket. Only the thread that receives may call this."""
        self.abort()
        with self._sending, self._state:
            self._socket.close()

    def disown(self) -> None:
        self._is_aborted = True
        self._socket.close()

    def _make_protocol(self) -> ClientProtocol:
        from websockets.client import ClientProtocol
        from websockets.uri import WebSocketURI

        endpoint = self._endpoint
        path, _, query = self._route.partition("?")
        uri = WebSocketURI(endpoint.uses_tls, endpoint.host, endpoint.port, endpoint.prefix + path, query)
        return ClientProtocol(uri, max_size=_MAX_MESSAGE, logger=_no_log)

    def _connect(self) -> None:
        addresses = socket.getaddrinfo(self._endpoint.host, self._endpoint.port, type=socket.SOCK_STREAM)
        for index, (family, kind, _, _, address) in enumerate(addresses, 1):
            try:
                with no_fork:
                    attempt, self._socket = self._socket, socket.socket(family, kind)
                    attempt.close()
                self._require_wanted()
                self._socket.settimeout(PATIENCE)
                self._socket.connect(address)
                break
            except OSError:
                if index == len(addresses):
                    raise
        self._require_wanted()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def _require_wanted(self) -> None:
        if self._is_aborted:
            raise ConnectionAbortedError("the attempt was given up")

    def _shake_hands(self) -> None:
        from websockets.http11 import Response

        protocol = self._protocol
        while not self._layer.is_established():
            self._socket.sendall(self._layer.encode(b""))
            if not (data := self._receive_bytes(may_ping=False)):
                raise ConnectionError("it closed the connection in the TLS handshake")
            self._layer.decode(data)
        request = protocol.connect()
        request.headers.update(self._endpoint.headers)
        protocol.send_request(request)
        self._flush()
        while not (events := protocol.events_received()):
            if protocol.handshake_exc is not None:
                raise ConnectionError("it gave no HTTP answer; perhaps the URL needs https")
            data = self._receive_bytes(may_ping=False)
            if data:
                protocol.receive_data(self._layer.decode(data))
            else:
                protocol.receive_eof()
        if protocol.handshake_exc is not None and isinstance(events[0], Response):
            raise self._refusal(events[0])
        self._take_frames(events[1:])

    def _refusal(self, response: Response) -> CofferdamError:
        try:
            body = json.loads(response.body)
            text, code = str(body["error"]), str(body["error_code"])
        except (ValueError, KeyError, TypeError):
            text, code = "it does not answer as a Cofferdam service", ""
        status = response.status_code
        if status == 401 and not self._endpoint.headers:
            text += "; pass key, or set COFFERDAM_KEY"
        message = self._endpoint.without_key(f"{self._endpoint.name} refused the connection with {status}: {text}")
        return (RefusedError if status in (401, 403) else ProgramError)(message, code)

    def _receive_bytes(self, *, may_ping: bool) -> bytes:
        silent_periods = 0
        while not self._is_aborted:
            try:
                return self._socket.recv(_RECEIVE_SIZE)
            except TimeoutError as error:
                if error.errno is not None:
                    raise
            if may_ping and not self._expects_pongs:
                continue
            silent_periods += 1
            if silent_periods == _SILENT_PERIODS:
                raise TimeoutError(f"it has been silent for {_SILENT_PERIODS * PATIENCE:g} s")
            if may_ping:
                with self._state:
                    if self._protocol.close_sent is None:
                        self._protocol.send_ping(b"")
                self._send_control_frames()
        return b""

    def _receive_frames(self) -> None:
        data = self._receive_bytes(may_ping=True)
        if not data:
            self._fail("it ended without a word")
            return
        with self._state:
            self._protocol.receive_data(self._layer.decode(data))
            frames = self._protocol.events_received()
        self._take_frames(frames)

    def _take_frames(self, frames: Sequence[Any]) -> None:
        for frame in frames:
            if frame.opcode not in _DATA_OPCODES:
                continue
            self._fragments.append(frame.data)
            if frame.fin:
                self._messages.append(b"".join(self._fragments))
                self._fragments.clear()
        self._send_control_frames()
        if close := self._protocol.close_rcvd:
            reason = self._endpoint.without_key(close.reason) or "no reason"
            self.close_code, self.end_reason = close.code, f"the service closed it ({close.code}): {reason}"
        elif error := self._protocol.parser_exc:
            self._fail(f"it broke the WebSocket protocol ({error})")

    def _send_control_frames(self) -> None:
        """The thread that receives must not wait for one that sends, which then sends these frames after its own."""
        while self._protocol.writes and self._sending.acquire(blocking=False):
            try:
                self._flush()
            finally:
                self._sending.release()

    def _flush(self) -> bool:
        """A failure is left for the thread that receives, which may still get the service's reason."""
        try:
            with self._state:
                rest = memoryview(self._layer.encode(b"".join(self._protocol.data_to_send())))
            while rest and not self._is_aborted:
                try:
                    rest = rest[self._socket.send(rest) :]
                except TimeoutError as error:
                    if error.errno is not None:
                        raise
        except OSError:
            return False
        return not rest

    def _fail(self, reason: str) -> None:
        if not self._is_aborted:
            self.end_reason = reason
        self.abort()
