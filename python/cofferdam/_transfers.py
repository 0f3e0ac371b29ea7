"""The bytes of the protocol of `serve`: lines, and transfers that carry data raw, in chunks. See its manual page."""

from __future__ import annotations

import contextlib
import io
import json
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, Protocol

from ._results import Json

CHUNK_SIZE = 1 << 20
EVERY_LANE = "every lane"


class Outgoing:
    """A message on its way to the program. It follows the earlier messages of its `lane`, and may pass the others."""

    def __init__(self, text: bytes, parts: list[bytes], number: int, lane: Hashable) -> None:
        self.lane = lane
        self._number = number
        self._pieces = deque(memoryview(piece) for piece in [text, *parts])
        self._sizes = list(map(len, self._pieces))
        self.bytes_left = sum(self._sizes)

    @property
    def rank(self) -> int:
        """The lowest is sent first. One that has begun yields only to one of half its size, so few are incomplete."""
        return self.bytes_left * (2 if self._sizes else 1)

    def whole(self, limit: int) -> bytes | None:
        """Returns all its bytes if they are at most `limit`, and leaves it unchanged."""
        if self.bytes_left > limit:
            return None
        whole = b"".join(self._framed(self.bytes_left, [*self._pieces]))
        return whole if len(whole) <= limit else None

    def _framed(self, length: int, pieces: list[memoryview]) -> list[bytes | memoryview]:
        if self._sizes == [length]:
            return [*pieces, b"\n"]
        return [f"#{' '.join(map(str, [self._number, length, *self._sizes]))}\n".encode(), *pieces]

    def next_chunk(self) -> list[bytes | memoryview]:
        """Returns the buffers to write next."""
        room = length = min(self.bytes_left, CHUNK_SIZE)
        pieces = []
        while room:
            piece = self._pieces.popleft()
            if len(piece) > room:
                self._pieces.appendleft(piece[room:])
            pieces.append(piece[:room])
            room -= len(pieces[-1])
        buffers = self._framed(length, pieces)
        self.bytes_left -= length
        self._sizes = []
        # A copy costs less than many small writes.
        return buffers if len(buffers) < 4 and length > 1 << 16 else [b"".join(buffers)]


class Outbox:
    """Orders the chunks of the messages that wait, so that a large message holds no other lane up."""

    def __init__(self) -> None:
        self._small: deque[Outgoing] = deque()
        self._lanes: dict[Hashable, deque[Outgoing]] = {}

    def __bool__(self) -> bool:
        return bool(self._small or self._lanes)

    def add(self, message: Outgoing) -> None:
        is_free = message.lane not in self._lanes and not (message.lane == EVERY_LANE and self._lanes)
        if is_free and message.bytes_left <= CHUNK_SIZE:
            self._small.append(message)
        else:
            self._lanes.setdefault(message.lane, deque()).append(message)

    def next_chunk(self) -> list[bytes | memoryview]:
        if self._small:
            return self._small.popleft().next_chunk()
        lane = min(self._lanes, key=lambda name: (name == EVERY_LANE, self._lanes[name][0].rank))
        messages = self._lanes[lane]
        chunk = messages[0].next_chunk()
        if not messages[0].bytes_left:
            messages.popleft()
        if not messages:
            del self._lanes[lane]
        return chunk


class Source(Protocol):
    """Bytes to read. Both calls wait for at least one, and give none at the end."""

    def read(self, size: int, /) -> bytes: ...

    def readinto(self, room: memoryview, /) -> int: ...


class _Stream:
    """Buffers a source. The lock of the standard library's buffered reader could stay held in a forked child."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._buffer = b""
        self._start = 0

    def line(self) -> bytes:
        earlier: list[bytes] = []
        while (end := self._buffer.find(b"\n", self._start)) < 0:
            earlier.append(self._buffer[self._start :])
            self._buffer, self._start = self._source.read(1 << 14), 0
            if not self._buffer:
                raise EOFError
        start, self._start = self._start, end + 1
        return b"".join([*earlier, self._buffer[start:end]])

    def fill(self, room: memoryview) -> None:
        filled = min(len(room), len(self._buffer) - self._start)
        room[:filled] = self._buffer[self._start : self._start + filled]
        self._start += filled
        while filled < len(room):
            size = self._source.readinto(room[filled:])
            if not size:
                raise EOFError
            filled += size

    def buffered(self, size: int) -> bytes | None:
        """Returns the next `size` bytes, if they have been read."""
        if len(self._buffer) - self._start < size:
            return None
        self._start += size
        return self._buffer[self._start - size : self._start]


class _Incoming:
    """The parts of one transfer, as far as they have arrived."""

    def __init__(self, sizes: list[int]) -> None:
        self.parts: list[bytes] = []
        self.sizes_left = deque(sizes)
        # Unlike a bytearray, this gives up its content as `bytes` without a copy.
        self._part: io.BytesIO | None = None

    def receive(self, stream: _Stream, length: int) -> None:
        while self.sizes_left and (length or not self.sizes_left[0]):
            size = self.sizes_left[0]
            whole = stream.buffered(size) if self._part is None and size <= length else None
            if whole is None:
                self._part = part = self._part or io.BytesIO(bytes(size))
                start = part.tell()
                end = part.seek(min(start + length, size))
                with part.getbuffer() as buffer, buffer[start:end] as room:
                    stream.fill(room)
                if end < size:
                    return
                whole, self._part, length = part.getvalue(), None, length + start
            self.parts.append(whole)
            length -= self.sizes_left.popleft()

    def response(self) -> Json:
        """Returns the JSON, with bytes as `NAME` wherever its result had a `NAME_part`."""
        text, *parts = self.parts
        response: Json = json.loads(text)
        result: Any = response.get("result")
        for name in ("stdout", "stderr", "data", "files", "archives") if parts else ():
            found = result.pop(name + "_part", None)
            if found is not None:
                result[name] = parts[found] if isinstance(found, int) else {key: parts[at] for key, at in found.items()}
        return response


def lines_of(source: Source) -> Iterator[bytes]:
    """Yields the whole lines of a source."""
    stream = _Stream(source)
    with contextlib.suppress(EOFError):
        while True:
            yield stream.line()


def responses_of(source: Source) -> Iterator[Json]:
    """Yields the messages of a source. It keeps no reference to one that it has yielded."""
    stream = _Stream(source)
    transfers: dict[int, _Incoming] = {}
    with contextlib.suppress(EOFError):
        while True:
            line = stream.line()
            if not line.startswith(b"#"):
                yield json.loads(line)
                continue
            number, length, *sizes = map(int, line[1:].split())
            if sizes:
                transfers[number] = _Incoming(sizes)
            transfers[number].receive(stream, length)
            if not transfers[number].sizes_left:
                yield transfers.pop(number).response()
