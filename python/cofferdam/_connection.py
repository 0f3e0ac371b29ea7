"""The pipes to one `cofferdam serve`, which any number of threads and event loops can share.

A signal handler or a finalizer may make a call in the middle of another. So the connection's own threads take no lock,
and the one lock of the senders is reentrant.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import io
import itertools
import os
import queue
import select
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

from ._encoding import Limits, encode
from ._errors import ProgramError, make_error
from ._program import find_program
from ._results import Json
from ._transfers import EVERY_LANE, Outbox, Outgoing, lines_of, responses_of
from ._waiting import Event

PROTOCOL_VERSION = 5
_START_TIMEOUT = 60
_CLOSED = "the runner has been closed"
_UNREADABLE_REQUEST = {"error_code": "invalid_request"}
"""The details of JSON-RPC's own errors, which come without any."""
_nowhere = os.open(os.devnull, os.O_WRONLY)


class Request(Event):
    """A JSON-RPC request. It is set when it has been answered, or when the program has ended."""

    def __init__(self, number: int, message: Outgoing) -> None:
        super().__init__()
        self.id = number
        self.lane = message.lane
        self.unsent: Outgoing | None = message
        self.response: Json = {}
        self.failure: str | None = None

    @property
    def was_cancelled(self) -> bool:
        return bool(self.response.get("error", {}).get("data", {}).get("error_code") == "cancelled")

    def value(self) -> Any:
        """Returns the result, or raises the error. The request must be set."""
        if self.failure is not None:
            raise ProgramError(self.failure)
        if error := self.response.get("error"):
            raise make_error(error["message"], error.get("data", _UNREADABLE_REQUEST))
        return self.response["result"]


class Connection:
    """Runs the program, and matches its responses to requests. Sending never blocks."""

    def __init__(self, arguments: Sequence[str], defaults: Json) -> None:
        self.exited = Event()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Request] = {}
        self._end_reason: str | None = None
        self._limits = Limits()
        self._started = False
        self._messages: deque[str] = deque(maxlen=10)
        self._sending = threading.RLock()
        self._unwritten: deque[Outgoing] = deque()
        self._is_writing = False
        # The writer thread's work: 0 for the unwritten messages, a handle to release, or None for the end.
        self._writer_work: queue.SimpleQueue[int | None] = queue.SimpleQueue()

        # A child that another thread forks meanwhile would keep the pipes, and not know to let go of them.
        with _no_fork:
            self._start_program(find_program(), arguments)
            _connections.add(self)

        self._message_reader = _make_thread(self._read_messages)
        self._threads = [self._message_reader, _make_thread(self._write_requests), _make_thread(self._read_responses)]
        for thread in self._threads:
            thread.start()
        try:
            self._initialize(defaults)
        except BaseException:
            self._process.kill()
            self.close()
            raise

    def _start_program(self, program: str, arguments: Sequence[str]) -> None:
        # The descriptor stays open while this object lives, so that a late write cannot reach a file that reuses it.
        programs_input, self._input = os.pipe()
        weakref.finalize(self, os.close, self._input).atexit = False
        try:
            # In a session of its own, the program does not get the terminal's Ctrl-C, and so outlives it.
            self._process = subprocess.Popen(
                [program, "serve", "--trust-requests", *arguments],
                stdin=programs_input,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise ProgramError(f"cannot start {program}: {error.strerror}") from error
        finally:
            os.close(programs_input)
        self._stdout = cast(io.FileIO, self._process.stdout)
        self._stderr = cast(io.FileIO, self._process.stderr)
        os.set_blocking(self._input, False)
        # Larger pipes save wake-ups. They count towards a quota of the user, and may be refused.
        for pipe in (self._input, self._stdout.fileno()):
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 256 << 10)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_open(self) -> bool:
        return self._end_reason is None

    @property
    def may_wait(self) -> bool:
        """False in a finalizer that the garbage collector runs on a thread of this connection."""
        return threading.current_thread() not in self._threads

    def prepare(self, method: str, params: Json) -> Request:
        number = next(self._ids)
        text, parts = encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params}, self._limits)
        # The calls on one sandbox or command stay in order.
        lane = EVERY_LANE if method == "shutdown" else params.get("sandbox") or params.get("command") or -number
        return Request(number, Outgoing(text, parts, number, lane))

    def send(self, request: Request) -> None:
        """Sends a request, unless that has been done. It is then certain to be set."""
        if request.unsent is None:
            return
        self._waiting[request.id] = request
        # This check comes second, because the reader thread sets the reason before it fails the waiting requests.
        if self._end_reason is not None:
            self._waiting.pop(request.id, None)
            raise ProgramError(self._end_reason)
        self._write(request)

    def notify(self, method: str, params: Json, lane: Hashable) -> None:
        """Sends a request that gets no response, unless the program has ended."""
        if self._end_reason is None:
            self._write(Request(0, self._notification(method, params, lane)))

    def release(self, handle: int) -> None:
        """Releases a handle soon."""
        self._writer_work.put(handle)

    def end_input(self) -> None:
        """Has the program remove its containers and exit, without waiting."""
        self._writer_work.put(None)

    def begin_close(self) -> None:
        """As `end_input`, and cancels the program's work at once."""
        self.notify("shutdown", {}, EVERY_LANE)
        self._end_reason = self._end_reason or _CLOSED
        self.end_input()

    def close(self) -> None:
        """As `begin_close`, and waits until the program has exited."""
        self.begin_close()
        if self.may_wait:
            self.exited.wait()

    def disown(self) -> None:
        """In a forked child, lets go of the pipes, which would keep the program from seeing its client die."""
        self._end_reason = "a runner cannot be used after a fork; make another one in this process"
        self.exited.is_set = True
        self._disconnect_input()
        self._stdout.close()
        self._stderr.close()

    def _disconnect_input(self) -> None:
        """Gives the program the end of its input. Later writes go nowhere."""
        os.dup2(_nowhere, self._input, inheritable=False)

    def _initialize(self, defaults: Json) -> None:
        request = self.prepare("initialize", {"defaults": defaults})
        self.send(request)
        if not request.wait(_START_TIMEOUT):
            raise ProgramError(f"the cofferdam program did not answer within {_START_TIMEOUT} s")
        server = request.value()
        if server["protocol"] < PROTOCOL_VERSION:
            raise ProgramError(f"the program {server['version']} is older than this package")
        self._limits = Limits(**{name: server[name] for name in Limits.__match_args__})
        self.notify("initialize", {"parts": True}, EVERY_LANE)
        self._started = True

    def _notification(self, method: str, params: Json, lane: Hashable) -> Outgoing:
        text, parts = encode({"jsonrpc": "2.0", "method": method, "params": params}, self._limits)
        return Outgoing(text, parts, next(self._ids), lane)

    def _write(self, request: Request) -> None:
        with self._sending:
            message = request.unsent
            if message is None:
                return
            # A short message is written whole or not at all. Ctrl-C could cut a longer one, except on another thread.
            whole = message.whole(select.PIPE_BUF) if not (self._unwritten or self._is_writing) else None
            request.unsent = None
            try:
                if whole and os.write(self._input, whole):
                    return
            except BlockingIOError:
                pass
            except BrokenPipeError:
                return  # The program is ending, which the thread that reads responses reports.
            try:
                self._unwritten.append(message)
            finally:
                self._writer_work.put(0)

    def _write_requests(self) -> None:
        outbox = Outbox()
        is_ending = False
        while outbox or not is_ending:
            if not (outbox and self._writer_work.empty()):
                handle = self._writer_work.get()
                self._is_writing = True
                while self._unwritten:
                    outbox.add(self._unwritten.popleft())
                if handle:
                    outbox.add(self._notification("release", {"handle": handle}, handle))
                is_ending = is_ending or handle is None
            if outbox:
                self._write_chunk(outbox.next_chunk())
            self._is_writing = bool(outbox)
        # At the mere end of its input, the program would first finish the calls that nobody waits for any more.
        self._write_chunk(self._notification("shutdown", {}, EVERY_LANE).next_chunk())
        self._disconnect_input()

    def _write_chunk(self, buffers: list[bytes | memoryview]) -> None:
        writable = select.poll()
        writable.register(self._input, select.POLLOUT)
        with contextlib.suppress(BrokenPipeError):
            for buffer in buffers:
                rest = memoryview(buffer)
                while rest:
                    writable.poll()
                    with contextlib.suppress(BlockingIOError):
                        rest = rest[os.write(self._input, rest) :]

    def _read_messages(self) -> None:
        """Passes the program's stderr on, so that a notebook too shows the progress of a pull."""
        for line in lines_of(self._stderr):
            text = line.decode(errors="replace")
            self._messages.append(text.strip())
            if self._started and sys.stderr is not None:
                with contextlib.suppress(OSError, ValueError):
                    sys.stderr.write(text + "\n")
                    sys.stderr.flush()

    def _read_responses(self) -> None:
        fault = ""
        try:
            # A loop's variable would keep the last result's data alive.
            deque(map(self._deliver, responses_of(self._stdout)), maxlen=0)
        except Exception as error:
            fault = f"its answer could not be read ({error!r}), so it was stopped"
            self._process.terminate()
        self.end_input()
        code = self._process.wait()
        self._message_reader.join(1)
        how = fault or (f"signal {-code} killed it" if code < 0 else f"it exited with {code}")
        reason = "\n".join([f"the cofferdam program has ended: {how}", *self._messages])
        self._end_reason = reason if code != 0 else self._end_reason or reason
        for request in self._waiting.copy().values():
            request.failure = self._end_reason
            request.set()
        self._waiting.clear()
        self.exited.set()

    def _deliver(self, response: Json) -> None:
        request = self._waiting.pop(response["id"])
        request.response = response
        request.set()


def _make_thread(work: Callable[[], None]) -> threading.Thread:
    return threading.Thread(target=work, name="cofferdam" + work.__name__, daemon=True)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_no_fork = threading.RLock()


def _close_all() -> None:
    for connection in list(_connections):
        connection.close()


def _disown_all() -> None:
    for connection in list(_connections):
        connection.disown()
    _no_fork.release()


atexit.register(_close_all)
os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown_all)
