"""An event that threads, asyncio tasks and trio tasks can wait for."""

from __future__ import annotations

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Event:
    """Something that happens once. It takes no shared lock, so signal handlers and finalizers may use it."""

    def __init__(self) -> None:
        self.is_set = False
        self._callbacks: list[Callable[[], object]] = []

    def set(self) -> None:
        self.is_set = True
        while True:
            try:
                callback = self._callbacks.pop()
            except IndexError:
                return
            callback()

    def when_set(self, callback: Callable[[], object]) -> None:
        """Has `callback` called once, on any thread."""
        self._callbacks.append(callback)
        if self.is_set:
            self.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks until the event is set or `timeout` has passed, and returns whether it is set."""
        woken = threading.Lock()
        woken.acquire()
        wake = woken.release
        self.when_set(wake)
        try:
            # Python handles a signal that comes just before a wait only after that wait, so each one is short.
            deadline = math.inf if timeout is None else time.monotonic() + timeout
            while (left := deadline - time.monotonic()) > 0 and not woken.acquire(timeout=min(left, 0.25)):
                pass
        finally:
            self._forget(wake)
        return self.is_set

    async def wait_in_task(self, timeout: float | None = None) -> bool:
        """As `wait`, under asyncio or trio."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        await (self._wait_under_asyncio(loop, timeout) if loop else self._wait_under_trio(timeout))
        return self.is_set

    def _forget(self, callback: Callable[[], object]) -> None:
        if not self.is_set:
            with contextlib.suppress(ValueError):
                self._callbacks.remove(callback)

    async def _wait_under_asyncio(self, loop: asyncio.AbstractEventLoop, timeout: float | None) -> None:
        woken = loop.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        def wake_from_thread() -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have been closed.
                loop.call_soon_threadsafe(wake)

        self.when_set(wake_from_thread)
        timer = None if timeout is None else loop.call_later(timeout, wake)
        try:
            await woken
        finally:
            self._forget(wake_from_thread)
            if timer:
                timer.cancel()

    async def _wait_under_trio(self, timeout: float | None) -> None:
        import trio

        woken = trio.Event()
        token = trio.lowlevel.current_trio_token()

        def wake_from_thread() -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(woken.set)

        self.when_set(wake_from_thread)
        try:
            with trio.move_on_after(math.inf if timeout is None else max(timeout, 0)):
                await woken.wait()
        finally:
            self._forget(wake_from_thread)


async def perform_in_thread(work: Callable[[], T]) -> T:
    """Keeps blocking work off the event loop. If the task is cancelled, the work still goes on to its end."""
    done = Event()
    values: list[T] = []
    errors: list[BaseException] = []

    def perform() -> None:
        try:
            values.append(work())
        except BaseException as error:
            errors.append(error)
        done.set()

    threading.Thread(target=perform, name="cofferdam_work").start()
    await done.wait_in_task()
    if errors:
        raise errors.pop()
    return values.pop()
