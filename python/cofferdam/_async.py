"""The classes whose calls are awaited, under asyncio or trio. No object is bound to one event loop."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast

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
from ._waiting import perform_in_thread

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

H = TypeVar("H")
P = ParamSpec("P")
T = TypeVar("T")
Opened = TypeVar("Opened", "AsyncCommand", "AsyncForward", "AsyncRunner", "AsyncSandbox")


async def _answer(call: Call[T]) -> T:
    try:
        call.send()
        if not await call.request.wait_in_task(call.timeout):
            call.cancel()
            await call.request.wait_in_task()
    except BaseException:
        call.abandon()
        raise
    return await _answer(call) if call.start_again() else call.value()


def _take(step: Step) -> Awaitable[Any]:
    if isinstance(step, Call):
        return _answer(step)
    return perform_in_thread(step.perform) if isinstance(step, Work) else step.wait_in_task()


async def _wait(steps: Call[T] | Steps[T]) -> T:
    if isinstance(steps, Call):
        return await _answer(steps)
    try:
        step = next(steps)
        while True:
            try:
                value = await _take(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)
    except StopIteration as end:
        return cast(T, end.value)


def _awaited(
    send: Callable[Concatenate[H, P], Call[T] | Steps[T]],
) -> Callable[Concatenate[H, P], Coroutine[Any, Any, T]]:
    @functools.wraps(send)
    async def method(self: H, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _wait(send(self, *args, **kwargs))

    return method


class Opening(Coroutine[Any, Any, Opened], Generic[Opened]):
    """A coroutine that opens something. It can also be the subject of `async with`, without an `await`."""

    def __init__(self, opening: Coroutine[Any, Any, Opened]) -> None:
        self._opening: Coroutine[Any, Any, Opened] = opening

    def __await__(self) -> Generator[Any, Any, Opened]:
        return self._opening.__await__()

    def send(self, value: Any, /) -> Any:
        return self._opening.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._opening.throw(*exception)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> Opened:
        self._opened: Opened = await self._opening
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.__aexit__(*exception)


class _AsyncStarted(StartedHandle):
    write = _awaited(_calls.write)
    close_input = _awaited(_calls.close_input)
    send_signal = _awaited(_calls.send_signal)
    cancel = _awaited(_calls.cancel)
    wait = _awaited(_calls.wait)


class AsyncCommand(_AsyncStarted, CommandHandle):
    """A command from `start`. Iterating gives its output. Leaving the `async with` block, or dropping it, kills it."""

    read = _awaited(_calls.read)
    discard_output = _awaited(_calls.discard_output)

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while (chunk := await self.read()) is not None:
            yield chunk

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await _wait(_calls.stop(self))


class AsyncProcess(_AsyncStarted, ProcessHandle):
    """A background process from `AsyncSandbox.spawn`. See `Process`."""

    read = _awaited(_calls.read_log)
    resize = _awaited(_calls.resize)


class AsyncForward(ForwardHandle):
    """A port of this machine's loopback that leads to one of a sandbox. Dropping it closes it."""

    async def close(self) -> None:
        """Stops listening, and closes the connections."""
        await _wait(_calls.close_forward(self))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class _AsyncTarget(Handle):
    run = _awaited(_calls.run)
    python = _awaited(_calls.python)

    def start(self, command: CommandLine, **settings: Unpack[CommandSettings]) -> Opening[AsyncCommand]:
        """Starts a command whose input and output are streamed. Without `stdin`, its stdin stays open."""

        async def opening() -> AsyncCommand:
            return AsyncCommand(self, *await _wait(_calls.start(self, command, settings)))

        return Opening(opening())

    def start_python(self, source: str, **settings: Unpack[CommandSettings]) -> Opening[AsyncCommand]:
        """As `start`, for the source that `python` takes. A cell of an `interpreter` gets no streamed input."""

        async def opening() -> AsyncCommand:
            return AsyncCommand(self, *await _wait(_calls.start_python(self, source, settings)))

        return Opening(opening())


class AsyncSandbox(_AsyncTarget, SandboxHandle):
    """A container whose files and processes last until it is closed. See `Sandbox`."""

    read_file = _awaited(_calls.read_file)
    write_file = _awaited(_calls.write_file)
    stat = _awaited(_calls.stat)
    list_files = _awaited(_calls.list_files)
    remove = _awaited(_calls.remove)
    copy_in = _awaited(_calls.copy_in)
    copy_out = _awaited(_calls.copy_out)
    sync = _awaited(_calls.sync)
    snapshot = _awaited(_calls.snapshot)
    usage = _awaited(_calls.usage)
    wait = _awaited(_calls.wait_for_sandbox)
    detach = _awaited(_calls.detach)

    async def spawn(
        self, command: CommandLine, *, terminal: tuple[int, int] | None = None, **settings: Unpack[CommandSettings]
    ) -> AsyncProcess:
        """Starts a background process, with no timeout unless one is given. `terminal` is its rows and columns."""
        return AsyncProcess(self, *await _wait(_calls.spawn(self, command, terminal, settings)))

    def forward(self, port: int, *, local_port: int = 0) -> Opening[AsyncForward]:
        """Listens on 127.0.0.1, by default on a free port, and relays each connection to `port` in the sandbox."""

        async def opening() -> AsyncForward:
            return AsyncForward(self, await _wait(_calls.forward(self, port, local_port)))

        return Opening(opening())

    def fork(self, *, approval_token: str | None = None) -> Opening[AsyncSandbox]:
        """Opens a new sandbox with all the files of this one, and none of its processes."""

        async def opening() -> AsyncSandbox:
            return AsyncSandbox(self._runner, *await _wait(_calls.fork_sandbox(self, approval_token)))

        return Opening(opening())

    async def processes(self) -> list[AsyncProcess]:
        """Lists the background processes that run, and the last 32 that have ended. Each has an `info`."""
        return [AsyncProcess(self, *entry) for entry in await _wait(_calls.processes(self))]

    async def close(self) -> SyncReport | None:
        """Removes the container, and saves a stored workspace. Returns None if the sandbox was closed already."""
        call = _calls.close_sandbox(self)
        return await _wait(call) if call else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncWorkspaces(WorkspacesHandle):
    """The stored workspaces of a runner that has a `store`."""

    import_folder = _awaited(_calls.import_workspace)
    export = _awaited(_calls.export_workspace)
    list_files = _awaited(_calls.list_workspace)
    catalogue = _awaited(_calls.catalogue)
    snapshot = _awaited(_calls.snapshot_workspace)
    restore = _awaited(_calls.restore_workspace)
    fork = _awaited(_calls.fork_workspace)
    remove = _awaited(_calls.remove_workspace)
    collect_garbage = _awaited(_calls.collect_garbage)


class AsyncRunner(_AsyncTarget, RunnerHandle):
    """As `Runner`, with calls that are awaited. The constructor blocks while the program starts."""

    prewarm = _awaited(_calls.prewarm)
    stats = _awaited(_calls.stats)
    metrics = _awaited(_calls.metrics)
    probe = _awaited(_calls.probe)
    sweep = _awaited(_calls.sweep)
    create_network = _awaited(_calls.create_network)
    build_image = _awaited(_calls.build_image)
    pull_image = _awaited(_calls.pull_image)
    import_image = _awaited(_calls.import_image)
    remove_image = _awaited(_calls.remove_image)
    remove_snapshots = _awaited(_calls.remove_snapshots)
    sandboxes = _awaited(_calls.list_sandboxes)

    @property
    def workspaces(self) -> AsyncWorkspaces:
        return AsyncWorkspaces(self)

    def sandbox(self, **settings: Unpack[SandboxSettings]) -> Opening[AsyncSandbox]:
        """Opens a sandbox. By default it closes by itself after 10 minutes without a call, or after 4 hours."""

        async def opening() -> AsyncSandbox:
            return AsyncSandbox(self, *await _wait(_calls.open_sandbox(self, settings)))

        return Opening(opening())

    def attach(self, sandbox_id: str) -> Opening[AsyncSandbox]:
        """Returns a detached sandbox of a service. Closing it closes the sandbox, and dropping it does not."""

        async def opening() -> AsyncSandbox:
            return AsyncSandbox(self, await _wait(self._backend.attach(sandbox_id)), sandbox_id)

        return Opening(opening())

    async def close(self, grace: Seconds | None = None) -> None:
        """Cancels what is still running, at once or after `grace`, and waits until every container is gone."""
        try:
            await _wait(_calls.shut_down(self, grace))
        finally:
            self._backend.begin_close()
        await _wait(_calls.end_runner(self))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def connect_async(
    url: str, *, key: str | None = None, ca_file: HostPath | None = None, **settings: Unpack[Settings]
) -> Opening[AsyncRunner]:
    """As `connect`, for `await` or `async with`. It never blocks the event loop."""

    async def opening() -> AsyncRunner:
        service = reach_service(url, key, ca_file, settings)
        runner = AsyncRunner._of(service)
        await _wait(service.started())
        return runner

    return Opening(opening())
