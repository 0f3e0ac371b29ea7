"""The classes whose calls block. Any number of threads may use each object at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from . import _calls
from ._fields import CommandSettings, HostPath, Seconds, Settings
from ._handles import (
    CommandHandle,
    ForwardHandle,
    Handle,
    ProcessHandle,
    RunnerHandle,
    SandboxHandle,
    StartedHandle,
    WorkspacesHandle,
)
from ._results import Chunk, SyncReport
from ._service import reach_service
from ._settings import CommandLine, SandboxSettings
from ._steps import Call, Step, Steps, Work
from ._threads import may_wait

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

H = TypeVar("H")
P = ParamSpec("P")
T = TypeVar("T")


def _answer(call: Call[T]) -> T:
    if not may_wait():
        raise RuntimeError("a finalizer may close a runner's objects, but not make other calls")
    try:
        call.send()
        if not call.request.wait(call.timeout):
            call.cancel()
            call.request.wait()
    except BaseException:
        call.abandon()
        raise
    return _answer(call) if call.start_again() else call.value()


def _take(step: Step) -> Any:
    if isinstance(step, Call):
        return _answer(step)
    return step.perform() if isinstance(step, Work) else step.wait()


def _wait(steps: Call[T] | Steps[T]) -> T:
    if isinstance(steps, Call):
        return _answer(steps)
    try:
        step = next(steps)
        while True:
            try:
                value = _take(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)
    except StopIteration as end:
        return cast(T, end.value)


def _close(steps: Call[T] | Steps[T] | None) -> T | None:
    """As `_wait`, for the calls that a finalizer may make. It then only begins them."""
    if steps is None:
        return None
    if may_wait():
        return _wait(steps)
    first = steps if isinstance(steps, Call) else next(steps, None)
    if isinstance(first, Call):
        first.send()
    return None


def _blocking(send: Callable[Concatenate[H, P], Call[T] | Steps[T]]) -> Callable[Concatenate[H, P], T]:
    @functools.wraps(send)
    def method(self: H, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _wait(send(self, *args, **kwargs))

    return method


class _Started(StartedHandle):
    write = _blocking(_calls.write)
    close_input = _blocking(_calls.close_input)
    send_signal = _blocking(_calls.send_signal)
    cancel = _blocking(_calls.cancel)
    wait = _blocking(_calls.wait)


class Command(_Started, CommandHandle):
    """A command from `start`. Iterating gives its output. Leaving the `with` block, or dropping it, kills it."""

    read = _blocking(_calls.read)
    discard_output = _blocking(_calls.discard_output)

    def __iter__(self) -> Iterator[Chunk]:
        while (chunk := self.read()) is not None:
            yield chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _close(_calls.stop(self))


class Process(_Started, ProcessHandle):
    """A background process from `Sandbox.spawn`. It runs until it ends or the sandbox closes, and needs no reader."""

    read = _blocking(_calls.read_log)
    resize = _blocking(_calls.resize)


class Forward(ForwardHandle):
    """A port of this machine's loopback that leads to one of a sandbox. Dropping it closes it."""

    def close(self) -> None:
        """Stops listening, and closes the connections."""
        _close(_calls.close_forward(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Target(Handle):
    run = _blocking(_calls.run)
    python = _blocking(_calls.python)

    def start(self, command: CommandLine, **settings: Unpack[CommandSettings]) -> Command:
        """Starts a command whose input and output are streamed. Without `stdin`, its stdin stays open."""
        return Command(self, *_wait(_calls.start(self, command, settings)))

    def start_python(self, source: str, **settings: Unpack[CommandSettings]) -> Command:
        """As `start`, for the source that `python` takes. A cell of an `interpreter` gets no streamed input."""
        return Command(self, *_wait(_calls.start_python(self, source, settings)))


class Sandbox(_Target, SandboxHandle):
    """A container whose files and processes last until it is closed.

    Its file operations raise OSError, such as FileNotFoundError. They can name another `user` if the sandbox was opened
    as root.
    """

    read_file = _blocking(_calls.read_file)
    write_file = _blocking(_calls.write_file)
    stat = _blocking(_calls.stat)
    list_files = _blocking(_calls.list_files)
    remove = _blocking(_calls.remove)
    copy_in = _blocking(_calls.copy_in)
    copy_out = _blocking(_calls.copy_out)
    sync = _blocking(_calls.sync)
    snapshot = _blocking(_calls.snapshot)
    usage = _blocking(_calls.usage)
    wait = _blocking(_calls.wait_for_sandbox)
    detach = _blocking(_calls.detach)

    def spawn(
        self, command: CommandLine, *, terminal: tuple[int, int] | None = None, **settings: Unpack[CommandSettings]
    ) -> Process:
        """Starts a background process, with no timeout unless one is given. `terminal` is its rows and columns."""
        return Process(self, *_wait(_calls.spawn(self, command, terminal, settings)))

    def forward(self, port: int, *, local_port: int = 0) -> Forward:
        """Listens on 127.0.0.1, by default on a free port, and relays each connection to `port` in the sandbox."""
        return Forward(self, _wait(_calls.forward(self, port, local_port)))

    def fork(self, *, approval_token: str | None = None) -> Sandbox:
        """Opens a new sandbox with all the files of this one, and none of its processes."""
        return Sandbox(self._runner, *_wait(_calls.fork_sandbox(self, approval_token)))

    def processes(self) -> list[Process]:
        """Lists the background processes that run, and the last 32 that have ended. Each has an `info`."""
        return [Process(self, *entry) for entry in _wait(_calls.processes(self))]

    def close(self) -> SyncReport | None:
        """Removes the container, and saves a stored workspace. Returns None if the sandbox was closed already."""
        return _close(_calls.close_sandbox(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Workspaces(WorkspacesHandle):
    """The stored workspaces of a runner that has a `store`."""

    import_folder = _blocking(_calls.import_workspace)
    export = _blocking(_calls.export_workspace)
    list_files = _blocking(_calls.list_workspace)
    catalogue = _blocking(_calls.catalogue)
    snapshot = _blocking(_calls.snapshot_workspace)
    restore = _blocking(_calls.restore_workspace)
    fork = _blocking(_calls.fork_workspace)
    remove = _blocking(_calls.remove_workspace)
    collect_garbage = _blocking(_calls.collect_garbage)


class Runner(_Target, RunnerHandle):
    """Runs untrusted commands in containers. Make one, and share it.

    It starts the `cofferdam` program, which removes its containers when the runner is closed or this process dies.
    `connect` gives a runner that uses a service instead.
    """

    prewarm = _blocking(_calls.prewarm)
    stats = _blocking(_calls.stats)
    metrics = _blocking(_calls.metrics)
    probe = _blocking(_calls.probe)
    sweep = _blocking(_calls.sweep)
    create_network = _blocking(_calls.create_network)
    build_image = _blocking(_calls.build_image)
    pull_image = _blocking(_calls.pull_image)
    import_image = _blocking(_calls.import_image)
    remove_image = _blocking(_calls.remove_image)
    remove_snapshots = _blocking(_calls.remove_snapshots)
    sandboxes = _blocking(_calls.list_sandboxes)

    @property
    def workspaces(self) -> Workspaces:
        return Workspaces(self)

    def sandbox(self, **settings: Unpack[SandboxSettings]) -> Sandbox:
        """Opens a sandbox. By default it closes by itself after 10 minutes without a call, or after 4 hours."""
        return Sandbox(self, *_wait(_calls.open_sandbox(self, settings)))

    def attach(self, sandbox_id: str) -> Sandbox:
        """Returns a detached sandbox of a service. Closing it closes the sandbox, and dropping it does not."""
        return Sandbox(self, _wait(self._backend.attach(sandbox_id)), sandbox_id)

    def close(self, grace: Seconds | None = None) -> None:
        """Cancels what is still running, at once or after `grace`, and waits until every container is gone."""
        try:
            _close(_calls.shut_down(self, grace))
        finally:
            _close(_calls.end_runner(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    url: str, *, key: str | None = None, ca_file: HostPath | None = None, **settings: Unpack[Settings]
) -> Runner:
    """Returns a runner that uses the service at `url`, with `settings` as the defaults of its calls.

    `key` is by default the one in the URL, or else $COFFERDAM_KEY. `ca_file` holds the certificates to trust, in place
    of the system's.
    """
    service = reach_service(url, key, ca_file, settings)
    runner = Runner._of(service)
    _wait(service.started())
    return runner
