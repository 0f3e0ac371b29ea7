"""The pipes to one `cofferdam serve`, which any number of threads and event loops can share."""

from __future__ import annotations

import atexit
import contextlib
import io
import itertools
import json
import os
import queue
import select
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, cast

from ._errors import InvalidRequestError, ProgramError, make_error
from ._program import find_program
from ._results import Json

PROTOCOL_VERSION = 1
_START_TIMEOUT = 60
_UNREADABLE_REQUEST = {"error_code": "invalid_request"}
"""The details of JSON-RPC's own errors, which come without any."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=os.fspath).encode


class Response(Future[Json]):
    """The JSON-RPC response to the request `id`."""

    def __init__(self, request_id: int) -> None:
        super().__init__()
        self.id = request_id

    def value(self) -> Any:
        """Waits for the response, and returns its result or raises its error."""
        message = self.result()
        if "error" in message:
            raise make_error(message["error"]["message"], message["error"].get("data", _UNREADABLE_REQUEST))
        return message["result"]


class Connection:
    """Runs the program, and matches its responses to requests. Sending never blocks."""

    def __init__(self, arguments: Sequence[str], defaults: Json) -> None:
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Response] = {}
        self._end_reason: str | None = None
        self._max_line = sys.maxsize
        self._started = False
        self._messages: deque[str] = deque(maxlen=10)
        # The writer thread's work: a line, a function to call, or None for the end.
        self._backlog: queue.SimpleQueue[bytes | Callable[[], object] | None] = queue.SimpleQueue()
        self._unwritten_lines = 0
        self.exited: Future[None] = Future()

        program = find_program()
        try:
            # In a session of its own, the program does not get the terminal's Ctrl-C, and so outlives it.
            self._process = subprocess.Popen(
                [program, "serve", "--trust-requests", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise ProgramError(f"cannot start {program}: {error.strerror}") from error
        self._pipes = cast("list[io.FileIO]", [self._process.stdin, self._process.stdout, self._process.stderr])
        self._input = self._pipes[0].fileno()
        os.set_blocking(self._input, False)
        _connections.add(self)
        self._start_thread(self._write_backlog)
        self._message_reader = self._start_thread(self._read_messages)
        self._start_thread(self._read_responses)
        try:
            self._initialize(defaults)
        except BaseException:
            self._process.kill()
            self.close()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_open(self) -> bool:
        return self._end_reason is None

    def request(self, method: str, params: Json) -> Response:
        """Sends a request. Its response always ends, with a `ProgramError` if the program does."""
        response = Response(next(self._ids))
        line = self._line({"jsonrpc": "2.0", "id": response.id, "method": method, "params": params})
        with self._lock:
            if self._end_reason is not None:
                raise ProgramError(self._end_reason)
            self._waiting[response.id] = response
            self._send(line)
        return response

    def notify(self, method: str, params: Json) -> None:
        """Sends a request that gets no response, unless the program has ended."""
        line = self._line({"jsonrpc": "2.0", "method": method, "params": params})
        with self._lock:
            if self._end_reason is None:
                self._send(line)

    def release(self, handle: int) -> None:
        """Releases a handle soon. This takes no lock, so that a finalizer may call it."""
        self._backlog.put(lambda: self.notify("release", {"handle": handle}))

    def end_input(self) -> None:
        """Has the program remove its containers and exit, without waiting. A finalizer may call this."""
        self._backlog.put(None)

    def begin_close(self) -> None:
        """Has the program cancel all its work and exit."""
        self.notify("shutdown", {})
        self._refuse_calls("the runner has been closed")
        self.end_input()

    def close(self) -> None:
        """As `begin_close`, and waits until the program has exited."""
        self.begin_close()
        self.exited.result()

    def disown(self) -> None:
        """In a forked child, lets go of the pipes, which would keep the program from seeing its client die."""
        self._lock = threading.Lock()
        self._end_reason = "a runner cannot be used after a fork; make another one in this process"
        self.exited = Future()
        self.exited.set_result(None)
        for pipe in self._pipes:
            pipe.close()

    def _initialize(self, defaults: Json) -> None:
        response = self.request("initialize", {"defaults": defaults})
        response.exception(_START_TIMEOUT)
        server = response.value()
        if server["protocol"] < PROTOCOL_VERSION:
            raise ProgramError(f"the program {server['version']} is older than this package")
        self._max_line = server["max_line"]
        self._started = True

    def _line(self, message: Json) -> bytes:
        line = _encode(message).encode()
        # The program could not tell which request such a line was.
        if len(line) > self._max_line:
            raise InvalidRequestError(f"the request is over the limit of {self._max_line} bytes", "invalid_request")
        return line + b"\n"

    def _send(self, line: bytes) -> None:
        """Call with the lock held."""
        # A short line is written whole or not at all. Ctrl-C could cut a longer one, except on another thread.
        if self._unwritten_lines == 0 and len(line) <= select.PIPE_BUF:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                os.write(self._input, line)
                return
        self._unwritten_lines += 1
        self._backlog.put(line)

    def _refuse_calls(self, reason: str) -> None:
        with self._lock:
            self._end_reason = self._end_reason or reason

    @staticmethod
    def _start_thread(work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=work, name="cofferdam" + work.__name__, daemon=True)
        thread.start()
        return thread

    def _write_backlog(self) -> None:
        while (work := self._backlog.get()) is not None:
            if isinstance(work, bytes):
                self._write_line(work)
            else:
                work()
            del work
        self._refuse_calls("the runner has been closed")
        self._pipes[0].close()

    def _write_line(self, line: bytes) -> None:
        writable = select.poll()
        writable.register(self._input, select.POLLOUT)
        rest = memoryview(line)
        # If the program has died, the thread that reads responses reports that.
        with contextlib.suppress(BrokenPipeError):
            while rest:
                writable.poll()
                rest = rest[self._pipes[0].write(rest) or 0 :]
        with self._lock:
            self._unwritten_lines -= 1

    def _read_messages(self) -> None:
        """Passes the program's stderr on, so that a notebook too shows the progress of a pull."""
        for line in _lines_of(self._pipes[2]):
            text = line.decode(errors="replace")
            self._messages.append(text.strip())
            if self._started and sys.stderr is not None:
                with contextlib.suppress(OSError, ValueError):
                    sys.stderr.write(text + "\n")
                    sys.stderr.flush()

    def _read_responses(self) -> None:
        fault = ""
        try:
            for line in _lines_of(self._pipes[1]):
                self._deliver(json.loads(line))
        except Exception as error:
            fault = f"its answer could not be read ({error!r}), so it was stopped"
            self._process.terminate()
        self.end_input()
        code = self._process.wait()
        self._message_reader.join(1)
        how = fault or (f"signal {-code} killed it" if code < 0 else f"it exited with {code}")
        reason = "\n".join([f"the cofferdam program has ended: {how}", *self._messages])
        with self._lock:
            # This is the better reason, unless the runner was closed on purpose.
            self._end_reason = reason if code != 0 else self._end_reason or reason
            unanswered, self._waiting = self._waiting, {}
        for response in unanswered.values():
            response.set_exception(ProgramError(reason))
        self.exited.set_result(None)

    def _deliver(self, message: Json) -> None:
        with self._lock:
            response = self._waiting.pop(message["id"])
        response.set_result(message)


def _lines_of(pipe: io.FileIO) -> Iterator[bytes]:
    """Yields the whole lines of a pipe, and closes it. A buffered reader's lock could stay held in a forked child."""
    parts: list[bytes] = []
    with pipe:
        while data := pipe.read(1 << 16):
            *ends, rest = data.split(b"\n")
            for end in ends:
                yield _joined(parts, end)
            parts.append(rest)


def _joined(parts: list[bytes], end: bytes) -> bytes:
    line = b"".join([*parts, end])
    parts.clear()
    return line


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_all() -> None:
    for connection in list(_connections):
        connection.close()


def _disown_all() -> None:
    for connection in list(_connections):
        connection.disown()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
