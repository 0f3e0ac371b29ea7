"""How a thread wakes a task, for each event loop."""

from __future__ import annotations

import asyncio
import contextlib
import math
from concurrent.futures import Future
from typing import Any


async def until_done(future: Future[Any], timeout: float | None = None) -> None:
    """Waits until `future` is done or `timeout` has passed, under asyncio or trio. Cancelling leaves `future` alone."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        loop = None
    await (_under_asyncio(loop, future, timeout) if loop else _under_trio(future, timeout))


async def _under_asyncio(loop: asyncio.AbstractEventLoop, future: Future[Any], timeout: float | None) -> None:
    woken = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    def wake_from_thread(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have been closed.
            loop.call_soon_threadsafe(wake)

    future.add_done_callback(wake_from_thread)
    timer = None if timeout is None else loop.call_later(timeout, wake)
    try:
        await woken
    finally:
        if timer:
            timer.cancel()


async def _under_trio(future: Future[Any], timeout: float | None) -> None:
    import trio

    woken = trio.Event()
    token = trio.lowlevel.current_trio_token()

    def wake_from_thread(_: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(woken.set)

    future.add_done_callback(wake_from_thread)
    with trio.move_on_after(math.inf if timeout is None else timeout):
        await woken.wait()
