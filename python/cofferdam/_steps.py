"""What a call consists of. `_sync` and `_async` each have a way to wait for these steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ._connection import Connection, Request
from ._waiting import Event

T = TypeVar("T")


@dataclass(slots=True)
class Call(Generic[T]):
    """A request, and what to make of its answer."""

    connection: Connection
    request: Request
    convert: Callable[[Any], T]
    timeout: float | None = None
    keep: Callable[[Request], None] | None = None
    """If set, this takes the request of a wait that has been interrupted, which is then not cancelled."""
    renew: Callable[[], Request] | None = None
    """If set, the request may have been kept from an earlier wait, which may have cancelled it. This makes another."""

    def send(self) -> None:
        self.connection.send(self.request)

    def cancel(self) -> None:
        """Has the program answer now. The call may succeed all the same."""
        self.renew = None
        self.connection.notify("cancel", {"id": self.request.id}, self.request.lane)

    def start_again(self) -> bool:
        """Replaces a request that an earlier wait has cancelled, and returns whether it was one."""
        if not (self.renew and self.request.was_cancelled):
            return False
        self.request, self.renew = self.renew(), None
        return True

    def abandon(self) -> None:
        """Called if the wait is interrupted."""
        if self.keep:
            self.keep(self.request)
        else:
            self.cancel()
            self.request.when_set(functools.partial(_release_handles, self.connection, self.request))

    def value(self) -> T:
        if self.timeout is not None and self.request.was_cancelled:
            raise TimeoutError(f"nothing came within {self.timeout} s")
        return self.convert(self.request.value())


def _release_handles(connection: Connection, request: Request) -> None:
    result = request.response.get("result")
    for entry in result.get("processes", [result]) if isinstance(result, dict) else []:
        if handle := entry.get("sandbox") or entry.get("command") or entry.get("forward"):
            connection.release(handle)


class Work(NamedTuple):
    """Something that blocks, and so must stay off an event loop."""

    perform: Callable[[], Any]


Step = Call[Any] | Work | Event
Steps = Generator[Step, Any, T]
"""A call of several steps. Each `yield` gives the value of its step, or raises its error."""


class Opened(NamedTuple):
    """A new handle of the other side."""

    connection: Connection
    number: int
    lease: object = None
    """If set, the connection ends once this is garbage."""
