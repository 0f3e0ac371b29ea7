"""What a connection needs of the way that its bytes travel."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ._transfers import Source


class Ending(NamedTuple):
    reason: str
    is_clean: bool


class Transport(Source, Protocol):
    """A stream of bytes in each direction. One thread opens, reads and finishes it, and another one writes."""

    peer: str
    """What messages call the other side."""
    atomic_size: int
    """The most that `write_at_once` takes."""

    def open(self) -> None:
        """Waits until bytes can pass, or raises a CofferdamError."""

    def write(self, buffers: list[bytes | memoryview]) -> None:
        """Writes everything. If the other side has gone, the bytes are dropped, and the reading thread finds out."""

    def write_at_once(self, data: bytes) -> bool:
        """Writes all or nothing without blocking, on any thread, and returns which."""

    def end_input(self, wait_for_answers: Callable[[], None]) -> None:
        """Says that nothing more will be written. A transport whose answers would end too first waits for them."""

    def abort(self) -> None:
        """Makes reading end soon. Any thread may call it."""

    def finish(self, fault: str) -> Ending:
        """Waits for the end once reading has ended, and frees what is left. `fault` is the cause of an `abort`."""
