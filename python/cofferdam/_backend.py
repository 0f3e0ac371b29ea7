"""What differs between a program that this process has started and a service."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from ._connection import Connection
from ._results import Json
from ._steps import Call, Opened, Steps
from ._waiting import Event

CopyCall = Callable[[Json], Call[Json]]
"""Makes the call of a copy, given the parameters that stand for its side on this machine."""
SandboxCall = Callable[[str, Json], Call[Json]]
"""Makes a call on a sandbox, given its method and its parameters."""


class Copies:
    """What is left to do for a request's `copy_in` and `copy_out` once it has a result. Here that is nothing."""

    def finish(self, result: Json) -> Steps[Json]:
        yield from ()
        return result


class Files(Protocol):
    """The way that this machine's files travel. Paths are absolute, and a copy's steps give the call's answer."""

    def copy_in(self, source: str, make_call: CopyCall) -> Steps[Json]: ...

    def copy_out(self, folder: str, make_call: CopyCall) -> Steps[Json]: ...

    def import_folder(self, source: str, make_call: CopyCall) -> Steps[Json]: ...

    def export(self, folder: str, make_call: CopyCall) -> Steps[Json]: ...

    def for_request(self, fields: Json) -> Steps[Copies]:
        """Makes the request's `copy_in` and `copy_out` ready to be sent."""


class Listening(Protocol):
    """A port of this machine's loopback that leads to a sandbox."""

    @property
    def port(self) -> int: ...

    def release(self) -> None:
        """Closes it soon. A finalizer may call this."""

    def close(self) -> Steps[None]: ...


class Backend(Protocol):
    """The other side of a runner."""

    @property
    def files(self) -> Files: ...

    @property
    def pid(self) -> int: ...

    @property
    def is_open(self) -> bool: ...

    def connection(self) -> Connection:
        """Returns the connection for a new call of the runner, without blocking."""

    def connections(self) -> list[Connection]:
        """Returns every connection that may still have work."""

    def attach(self, sandbox_id: str) -> Steps[Opened]: ...

    def forward(self, make_call: SandboxCall, sandbox_id: str, port: int, local_port: int) -> Steps[Listening]: ...

    def release(self) -> None:
        """Ends everything soon. A finalizer may call this."""

    def begin_close(self) -> list[Event]:
        """Cancels all work at once, and refuses further calls. The events tell when everything has ended."""


def attach_on(connection: Connection, sandbox_id: str, lease: object = None) -> Steps[Opened]:
    request = connection.prepare("sandbox.attach", {"id": sandbox_id})
    return Opened(connection, (yield Call(connection, request, lambda answer: answer["sandbox"])), lease)
