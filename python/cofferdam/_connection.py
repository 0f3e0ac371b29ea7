"""One session of the protocol of `serve`, which any number of threads and event loops can share.

A signal handler or a finalizer may make a call in the middle of another. So the connection's own threads take no lock
of the senders, whose one lock is reentrant.
"""

from __future__ import annotations

import atexit
import copy
import itertools
import queue
import threading
import weakref
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

from ._encoding import Limits, encode
from ._errors import CofferdamError, ProgramError, make_error
from ._results import Json
from ._threads import disown_after_fork, no_fork, start_thread
from ._transfers import EVERY_LANE, Outbox, Outgoing, responses_of
from ._transport import Transport
from ._waiting import Event

PROTOCOL_VERSION = 6
CLOSED = "the runner has been closed"
_NO_LIMITS = Limits()
_UNREADABLE_REQUEST = {"error_code": "invalid_request"}
"""The details of JSON-RPC's own errors, which come without any."""


class Request(Event):
    """A JSON-RPC request. It is set when it has been answered, or when the connection has ended."""

    def __init__(self, number: int, message: Outgoing) -> None:
        super().__init__()
        self.id = number
        self.lane = message.lane
        self.unsent: Outgoing | None = message
        self.response: Json = {}
        self.is_written = False
        """Whether the writer thread has taken it."""
        self.failure: Exception | None = None

    @property
    def was_cancelled(self) -> bool:
        return bool(self.response.get("error", {}).get("data", {}).get("error_code") == "cancelled")

    def value(self) -> Any:
        """Returns the result, or raises the error. The request must be set."""
        if self.failure is not None:
            raise copy.copy(self.failure)
        if error := self.response.get("error"):
            raise make_error(error["message"], error.get("data", _UNREADABLE_REQUEST))
        return self.response["result"]


class Connection:
    """Matches responses to requests. Neither making one nor sending ever blocks.

    Requests are held back until the other side has accepted the defaults. Until then, `limits` stands for its own.
    """

    def __init__(self, transport: Transport, defaults: Json, limits: Limits = _NO_LIMITS) -> None:
        self.exited = Event()
        self.limits = limits
        self._transport = transport
        self._ids = itertools.count(1)
        self._waiting: dict[int, Request] = {}
        self._end: Exception | None = None
        self._is_draining = False
        self._is_disowned = False
        self._sending = threading.RLock()
        self._unwritten: deque[tuple[Request, Outgoing]] = deque()
        self._is_writing = True
        # The writer thread's work: 0 for the unwritten messages, a handle to release, or None for the end.
        self._writer_work: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self.greeting = self.prepare("initialize", {"defaults": defaults})
        """Is set once calls can pass, or else with a failure once the connection has ended."""
        disown_after_fork(self)
        try:
            start_thread(self._read_responses)
            start_thread(self._write_requests)
        except BaseException:
            transport.abort()
            raise
        with no_fork:
            _connections.add(self)

    @property
    def is_open(self) -> bool:
        return self._end is None

    @property
    def needs_successor(self) -> bool:
        """Whether new calls belong on another connection, since this one is draining or could not be made."""
        return (self._is_draining or self.greeting.failure is not None) and not self._is_disowned

    def prepare(self, method: str, params: Json) -> Request:
        number = next(self._ids)
        text, parts = encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params}, self.limits)
        # The calls on one sandbox or command stay in order.
        lane = EVERY_LANE if method == "shutdown" else params.get("sandbox") or params.get("command") or -number
        return Request(number, Outgoing(text, parts, number, lane))

    def send(self, request: Request) -> None:
        """Sends a request, unless that has been done. It is then certain to be set."""
        if request.unsent is None:
            return
        self._waiting[request.id] = request
        # This check comes second, because the reader thread sets the end before it fails the waiting requests.
        if self._end is not None:
            self._waiting.pop(request.id, None)
            raise copy.copy(self._end)
        self._write(request)

    def notify(self, method: str, params: Json, lane: Hashable) -> None:
        """Sends a request that gets no response, unless the connection has ended."""
        if self._end is None:
            self._write(Request(0, self._notification(method, params, lane)))

    def release(self, handle: int) -> None:
        """Releases a handle soon."""
        self._writer_work.put(handle)

    def end_input(self) -> None:
        """Has the other side cancel this connection's work, remove its containers and end it, without waiting."""
        self._writer_work.put(None)

    def begin_close(self) -> None:
        """As `end_input`, and refuses further requests."""
        self._end = self._end or ProgramError(CLOSED)
        self.end_input()
        if not (self.greeting.is_set or self._is_disowned):
            self._transport.abort()

    def disown(self) -> None:
        self._end = ProgramError("a runner cannot be used after a fork; make another one in this process")
        self._is_disowned = self.exited.is_set = True

    def _notification(self, method: str, params: Json, lane: Hashable) -> Outgoing:
        text, parts = encode({"jsonrpc": "2.0", "method": method, "params": params}, self.limits)
        return Outgoing(text, parts, next(self._ids), lane)

    def _write(self, request: Request) -> None:
        with self._sending:
            message = request.unsent
            if message is None:
                return
            # A short message is written whole or not at all. Ctrl-C could cut a longer one, except on another thread.
            whole = message.whole(self._transport.atomic_size) if not (self._unwritten or self._is_writing) else None
            request.unsent = None
            if whole and self._transport.write_at_once(whole):
                return
            try:
                self._unwritten.append((request, message))
            finally:
                self._writer_work.put(0)

    def _write_all(self, message: Outgoing | None) -> None:
        while message and message.bytes_left:
            self._transport.write(message.next_chunk())

    def _take_unwritten(self, outbox: Outbox) -> None:
        while self._unwritten:
            request, message = self._unwritten.popleft()
            request.is_written = True
            outbox.add(message)

    def _write_requests(self) -> None:
        self.greeting.wait()
        if self.greeting.failure is not None:
            return
        outbox = Outbox()
        is_ending = self._is_writing = False
        while outbox or not is_ending:
            if not (outbox and self._writer_work.empty()):
                handle = self._writer_work.get()
                self._is_writing = True
                self._take_unwritten(outbox)
                if handle:
                    outbox.add(self._notification("release", {"handle": handle}, handle))
                is_ending = is_ending or handle is None
            if outbox:
                self._transport.write(outbox.next_chunk())
            self._is_writing = bool(outbox)
        self._shut_down()

    def _shut_down(self) -> None:
        """At the mere end of its input, the program would first finish the calls that nobody waits for any more."""
        written = [request for request in self._waiting.copy().values() if request.is_written]
        last = self.prepare("shutdown", {})
        self._waiting[last.id] = last
        self.exited.when_set(last.set)
        self._write_all(last.unsent)

        def wait_for_answers() -> None:
            last.wait()
            # A large answer can arrive after that of the shutdown.
            for request in written:
                request.wait()

        self._transport.end_input(wait_for_answers)

    def _read_responses(self) -> None:
        fault = ""
        refusal = None
        try:
            self._transport.open()
            responses = responses_of(self._transport)
            self._initialize(responses)
            # A loop's variable would keep the last result's data alive.
            deque(map(self._deliver, responses), maxlen=0)
        except (CofferdamError, OSError) as error:
            refusal = copy.copy(error)
            self._transport.abort()
        except Exception as error:
            fault = f"its answer could not be read ({error!r}), so it was stopped"
            self._transport.abort()
        self.end_input()
        reason, is_clean = self._transport.finish(fault)
        self._fail_requests(refusal or (self._end if is_clean else None) or ProgramError(reason))

    def _fail_requests(self, end: Exception) -> None:
        # This comes first, so that a call which fails for it finds `needs_successor` true when it is made again.
        if not self.greeting.is_set:
            self.greeting.failure = end
        self._end = end
        self.greeting.set()
        for request in self._waiting.copy().values():
            request.failure = end
            request.set()
        self._waiting.clear()
        self.exited.set()

    def _initialize(self, responses: Iterator[Json]) -> None:
        greeting = self.greeting
        message, greeting.unsent = greeting.unsent, None
        self._write_all(message)
        for response in responses:
            if response.get("id") != greeting.id:
                self._deliver(response)
                continue
            greeting.response = response
            server = greeting.value()
            if server["protocol"] < PROTOCOL_VERSION:
                raise ProgramError(f"{self._transport.peer} is {server['version']}, which is older than this package")
            self.limits = Limits(**{name: server[name] for name in Limits.__match_args__})
            self._write_all(self._notification("initialize", {"parts": True}, EVERY_LANE))
            greeting.set()
            return

    def _deliver(self, response: Json) -> None:
        if "method" in response:
            self._is_draining = self._is_draining or response["method"] == "draining"
            return
        request = self._waiting.pop(response["id"])
        request.response = response
        request.set()


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_all() -> None:
    with no_fork:
        connections = list(_connections)
    for connection in connections:
        connection.begin_close()
    for connection in connections:
        connection.exited.wait()


atexit.register(_close_all)
