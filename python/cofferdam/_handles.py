"""The state that the blocking and the asynchronous classes share."""

from __future__ import annotations

import functools
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._connection import Connection, Request
from ._fields import Seconds
from ._results import Json, ProcessInfo
from ._settings import RunnerOptions, optional_seconds, split_options

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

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


class Handle:
    """Something in the program that calls can address."""

    _connection: Connection
    _address: Json

    def _prepare(self, method: str, params: Json) -> Request:
        return self._connection.prepare(method, self._address | params)

    def _call(self, method: str, params: Json, convert: Callable[[Any], T], timeout: Seconds | None = None) -> Call[T]:
        return Call(self._connection, self._prepare(method, params), convert, optional_seconds(timeout))


class RunnerHandle(Handle):
    def __init__(self, **options: Unpack[RunnerOptions]) -> None:
        self._connection = Connection(*split_options(options))
        self._address = {}
        weakref.finalize(self, self._connection.end_input).atexit = False

    @property
    def pid(self) -> int:
        """The process id of the `cofferdam` program."""
        return self._connection.pid

    @property
    def closed(self) -> bool:
        """Whether the runner takes no more calls, because it has been closed or its program has ended."""
        return not self._connection.is_open


class ChildHandle(Handle):
    """An object that the program keeps until this handle releases it, at the latest when it is garbage."""

    def __init__(self, parent: Handle, kind: str, number: int) -> None:
        self._parent = parent  # This keeps a runner alive for its sandboxes, and a sandbox for its commands.
        self._connection = parent._connection
        self._address = {kind: number}
        self._release = weakref.finalize(self, self._connection.release, number)
        self._release.atexit = False


class SandboxHandle(ChildHandle):
    def __init__(self, parent: Handle, number: int, sandbox_id: str) -> None:
        super().__init__(parent, "sandbox", number)
        self.id = sandbox_id
        """The id by which the audit log knows the sandbox."""
        # Once it is being closed, the request for its last report, which outlives the program's handle.
        self._end: Request | None = None
        # A fork keeps this alive, and not the sandbox that it came from.
        self._runner: Handle = parent._runner if isinstance(parent, SandboxHandle) else parent

    @classmethod
    def borrow(cls, other: SandboxHandle) -> Self:
        """Returns a handle of this class to the sandbox of `other`, such as an `AsyncSandbox` for a `Sandbox`.

        Closing or dropping the new handle leaves the sandbox open.
        """
        handle = cls(other, other._address["sandbox"], other.id)
        handle._release.detach()
        return handle


class ForwardHandle(ChildHandle):
    def __init__(self, parent: Handle, number: int, port: int) -> None:
        super().__init__(parent, "handle", number)
        self.port = port
        """The port on 127.0.0.1."""


class CommandHandle(ChildHandle):
    def __init__(self, parent: Handle, number: int) -> None:
        super().__init__(parent, "command", number)
        self._abandoned_reads: deque[Request] = deque()


class ProcessHandle(ChildHandle):
    def __init__(self, parent: Handle, number: int, info: ProcessInfo | None = None) -> None:
        super().__init__(parent, "command", number)
        self.info = info
        """The state of the process when `processes` listed it, or None if this handle is from `spawn`."""


class WorkspacesHandle(Handle):
    def __init__(self, runner: RunnerHandle) -> None:
        self._runner = runner
        self._connection = runner._connection
        self._address = {}
