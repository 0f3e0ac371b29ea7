"""The backend of a runner that uses a service."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from ._archived_files import ArchivedFiles
from ._backend import Listening, SandboxCall, attach_on
from ._connection import CLOSED, Connection
from ._encoding import Limits
from ._endpoint import Endpoint
from ._errors import CofferdamError, InvalidRequestError, ProgramError
from ._fields import HostPath, Settings
from ._listener import Listener
from ._results import Json
from ._settings import request_fields
from ._socket_transport import SocketTransport
from ._steps import Opened, Steps
from ._transport import Transport
from ._waiting import Event

_RPC = "/v1/rpc"


class _Lease:
    """Ends a connection once the handles that hold this are garbage."""

    def __init__(self, connection: Connection) -> None:
        weakref.finalize(self, connection.end_input).atexit = False


def _check_port(name: str, port: object, lowest: int) -> None:
    if not isinstance(port, int) or not lowest <= port <= 65535:
        raise InvalidRequestError(f"{name} must be a number from 1 to 65535", "invalid_request")


class Service:
    """One connection takes the runner's new calls. Others finish work on a replica that drains, or are relayed."""

    def __init__(self, endpoint: Endpoint, defaults: Json) -> None:
        self._endpoint = endpoint
        self._defaults = defaults
        self._is_closed = False
        self._replacing = threading.RLock()
        self._connections: set[Connection] = set()
        self._listeners: set[Listener] = set()
        self._current = self._connect(_RPC, Limits())

    def started(self) -> Steps[None]:
        """Waits until the first connection takes calls."""
        first = self._current
        try:
            yield first.greeting
            first.greeting.value()
        except BaseException:
            self.begin_close()
            raise

    @property
    def files(self) -> ArchivedFiles:
        return ArchivedFiles(self._current.limits.max_input)

    @property
    def pid(self) -> int:
        raise AttributeError("a runner that uses a service has no program of its own")

    @property
    def is_open(self) -> bool:
        current = self._current
        return not self._is_closed and (current.is_open or current.needs_successor)

    def connection(self) -> Connection:
        if self._current.needs_successor:
            with self._replacing:
                if self._current.needs_successor:
                    self._current = self._connect(_RPC, self._current.limits)
        return self._current

    def connections(self) -> list[Connection]:
        return list(self._connections.copy())

    def attach(self, sandbox_id: str) -> Steps[Opened]:
        try:
            return (yield from attach_on(self.connection(), sandbox_id))
        except CofferdamError as error:
            if error.code != "other_replica":
                raise
        relayed = self._connect(f"{_RPC}?sandbox={quote(sandbox_id, safe='')}", self._current.limits)
        return (yield from attach_on(relayed, sandbox_id, _Lease(relayed)))

    def forward(self, make_call: SandboxCall, sandbox_id: str, port: int, local_port: int) -> Steps[Listening]:
        _check_port("port", port, 1)
        _check_port("local_port", local_port, 0)
        # This raises if the sandbox or the runner has been closed.
        yield make_call("sandbox.usage", {})
        listener = Listener(self._endpoint, f"/v1/sandboxes/{quote(sandbox_id, safe='')}/ports/{port}", local_port)
        self._listeners.add(listener)
        listener.ended.when_set(functools.partial(self._listeners.discard, listener))
        if self._is_closed:
            listener.release()
        return listener

    def release(self) -> None:
        for connection in self.connections():
            connection.end_input()

    def begin_close(self) -> list[Event]:
        self._is_closed = True
        connections, listeners = self.connections(), self._listeners.copy()
        for connection in connections:
            connection.begin_close()
        for listener in listeners:
            listener.release()
        return [connection.exited for connection in connections] + [listener.ended for listener in listeners]

    def _make_transport(self, route: str) -> Transport:
        return SocketTransport(self._endpoint, route)

    def _connect(self, route: str, limits: Limits) -> Connection:
        if self._is_closed:
            raise ProgramError(CLOSED)
        connection = Connection(self._make_transport(route), self._defaults, limits)
        self._connections.add(connection)
        connection.exited.when_set(functools.partial(self._connections.discard, connection))
        # Closing takes no lock, so that a finalizer can do it, and may have missed this connection.
        if self._is_closed:
            connection.begin_close()
        return connection


def reach_service(url: str, key: str | None, ca_file: HostPath | None, settings: Mapping[str, Any]) -> Service:
    """Begins to connect."""
    return Service(Endpoint(url, key, ca_file), request_fields(settings, Settings))
