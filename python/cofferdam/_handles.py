"""The state that the blocking and the asynchronous classes share."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ._backend import Backend, Copies, Listening
from ._connection import Connection, Request
from ._errors import CofferdamError
from ._fields import Seconds
from ._local import start_program
from ._results import Json, ProcessInfo
from ._settings import RunnerOptions, optional_seconds
from ._steps import Call, Opened

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


class Handle:
    """Something in the program or the service that calls can address."""

    _backend: Backend
    _address: Json

    @property
    def _connection(self) -> Connection:
        return self._backend.connection()

    def _call(self, method: str, params: Json, convert: Callable[[Any], T], timeout: Seconds | None = None) -> Call[T]:
        connection = self._connection
        return Call(connection, connection.prepare(method, self._address | params), convert, optional_seconds(timeout))


class RunnerHandle(Handle):
    def __init__(self, **options: Unpack[RunnerOptions]) -> None:
        self._own(start_program(options))

    @classmethod
    def _of(cls, backend: Backend) -> Self:
        runner = cls.__new__(cls)
        runner._own(backend)
        return runner

    def _own(self, backend: Backend) -> None:
        self._backend = backend
        self._address = {}
        weakref.finalize(self, backend.release).atexit = False

    @property
    def pid(self) -> int:
        """The process id of the `cofferdam` program. A runner from `connect` has none."""
        return self._backend.pid

    @property
    def closed(self) -> bool:
        """Whether the runner takes no more calls: it has been closed, or has lost its program or its connection."""
        return not self._backend.is_open


class ChildHandle(Handle):
    """An object that the other side keeps until this handle releases it, at the latest when it is garbage."""

    def __init__(self, parent: Handle, kind: str, opened: Opened) -> None:
        self._parent = parent  # This keeps a runner alive for its sandboxes, and a sandbox for its commands.
        self._backend = parent._backend
        self._opened = opened
        self._address = {kind: opened.number}
        self._release = weakref.finalize(self, opened.connection.release, opened.number)
        self._release.atexit = False

    @property
    def _connection(self) -> Connection:
        return self._opened.connection

    def _prepare(self, method: str, params: Json) -> Request:
        return self._connection.prepare(method, self._address | params)


class SandboxHandle(ChildHandle):
    def __init__(self, parent: Handle, opened: Opened, sandbox_id: str) -> None:
        super().__init__(parent, "sandbox", opened)
        self.id = sandbox_id
        """The id by which the audit log and `attach` know the sandbox."""
        # Once it is being closed, the request for its last report, which outlives the program's handle.
        self._end: Request | None = None
        self._is_detached = False
        # A fork keeps this alive, and not the sandbox that it came from.
        self._runner: Handle = parent._runner if isinstance(parent, SandboxHandle) else parent

    @property
    def _connection(self) -> Connection:
        if self._is_detached:
            raise CofferdamError(f"the sandbox {self.id} has been detached; attach it again", "sandbox_detached")
        return self._opened.connection

    @classmethod
    def borrow(cls, other: SandboxHandle) -> Self:
        """Returns a handle of this class to the sandbox of `other`, such as an `AsyncSandbox` for a `Sandbox`.

        Closing or dropping the new handle leaves the sandbox open.
        """
        handle = cls(other, other._opened, other.id)
        handle._release.detach()
        return handle


class ForwardHandle:
    def __init__(self, sandbox: SandboxHandle, listening: Listening) -> None:
        self._sandbox = sandbox  # This keeps it alive.
        self._listening = listening
        self._release = weakref.finalize(self, listening.release)
        self._release.atexit = False
        self.port = listening.port
        """The port on 127.0.0.1."""


class StartedHandle(ChildHandle):
    def __init__(self, parent: Handle, opened: Opened, copies: Copies) -> None:
        super().__init__(parent, "command", opened)
        self._copies = copies


class CommandHandle(StartedHandle):
    def __init__(self, parent: Handle, opened: Opened, copies: Copies) -> None:
        super().__init__(parent, opened, copies)
        self._abandoned_reads: deque[Request] = deque()


class ProcessHandle(StartedHandle):
    def __init__(self, parent: Handle, opened: Opened, copies: Copies, info: ProcessInfo | None = None) -> None:
        super().__init__(parent, opened, copies)
        self.info = info
        """The state of the process when `processes` listed it, or None if this handle is from `spawn`."""


class WorkspacesHandle(Handle):
    def __init__(self, runner: RunnerHandle) -> None:
        self._runner = runner
        self._backend = runner._backend
        self._address = {}
