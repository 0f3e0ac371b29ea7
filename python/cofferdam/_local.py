"""The backend of a runner that starts the `cofferdam` program itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._backend import Backend, Copies, CopyCall, Listening, SandboxCall, attach_on
from ._connection import Connection
from ._errors import ProgramError
from ._program import find_program
from ._results import Json
from ._settings import split_options
from ._steps import Call, Opened, Steps
from ._waiting import Event

_START_TIMEOUT = 60


class _HostFiles:
    """The program reads and writes this machine's files itself."""

    def copy_in(self, source: str, make_call: CopyCall) -> Steps[Json]:
        return dict((yield make_call({"from": source})))

    def copy_out(self, folder: str, make_call: CopyCall) -> Steps[Json]:
        return dict((yield make_call({"to": folder})))

    import_folder = copy_in
    export = copy_out

    def for_request(self, fields: Json) -> Steps[Copies]:
        yield from ()
        return Copies()


@dataclass(frozen=True)
class _ProgramsPort:
    connection: Connection
    handle: int
    port: int

    def release(self) -> None:
        self.connection.release(self.handle)

    def close(self) -> Steps[None]:
        if self.connection.is_open:
            yield Call(self.connection, self.connection.prepare("release", {"handle": self.handle}), lambda _: None)


@dataclass(frozen=True)
class _Program:
    _connection: Connection
    pid: int
    files = _HostFiles()

    @property
    def is_open(self) -> bool:
        return self._connection.is_open

    def connection(self) -> Connection:
        return self._connection

    def connections(self) -> list[Connection]:
        return [self._connection]

    def attach(self, sandbox_id: str) -> Steps[Opened]:
        return attach_on(self._connection, sandbox_id)

    def forward(self, make_call: SandboxCall, sandbox_id: str, port: int, local_port: int) -> Steps[Listening]:
        answer = yield make_call("sandbox.forward", {"port": port, "local_port": local_port})
        return _ProgramsPort(self._connection, answer["forward"], answer["port"])

    def release(self) -> None:
        self._connection.end_input()

    def begin_close(self) -> list[Event]:
        self._connection.begin_close()
        return [self._connection.exited]


def start_program(options: Mapping[str, Any]) -> Backend:
    """Blocks until the program takes calls."""
    arguments, defaults = split_options(options)
    program = find_program()
    from ._pipes import Pipes

    pipes = Pipes(program, arguments)
    connection = None
    try:
        connection = Connection(pipes, defaults)
        if not connection.greeting.wait(_START_TIMEOUT):
            raise ProgramError(f"{pipes.peer} did not answer within {_START_TIMEOUT} s")
        connection.greeting.value()
    except BaseException:
        pipes.process.kill()
        if connection:
            connection.exited.wait()
        else:
            pipes.finish("")
        raise
    pipes.shows_messages = True
    return _Program(connection, pipes.process.pid)
