"""The transport to a `cofferdam serve` that this process starts. Only Linux can import this module."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import select
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import cast

from ._errors import ProgramError
from ._threads import disown_after_fork, no_fork, start_thread
from ._transfers import lines_of
from ._transport import Ending

_nowhere = os.open(os.devnull, os.O_WRONLY)


class Pipes:
    """Runs the program, and is the `Transport` to its stdin and stdout."""

    peer = "the cofferdam program"
    atomic_size = select.PIPE_BUF

    def __init__(self, program: str, arguments: Sequence[str]) -> None:
        self.shows_messages = False
        self._messages: deque[str] = deque(maxlen=10)
        with no_fork:
            self._start_program(program, arguments)
            disown_after_fork(self)
        self.read, self.readinto = self._stdout.read, self._stdout.readinto
        self._message_reader = start_thread(self._read_messages)

    def _start_program(self, program: str, arguments: Sequence[str]) -> None:
        # The descriptor stays open while this object lives, so that a late write cannot reach a file that reuses it.
        programs_input, self._input = os.pipe()
        weakref.finalize(self, os.close, self._input).atexit = False
        try:
            # In a session of its own, the program does not get the terminal's Ctrl-C, and so outlives it.
            self.process = subprocess.Popen(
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
        self._stdout = cast(io.FileIO, self.process.stdout)
        self._stderr = cast(io.FileIO, self.process.stderr)
        os.set_blocking(self._input, False)
        # Larger pipes save wake-ups. They count towards a quota of the user, and may be refused.
        for pipe in (self._input, self._stdout.fileno()):
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 256 << 10)

    def open(self) -> None:
        """The pipes are open from the start."""

    def write(self, buffers: list[bytes | memoryview]) -> None:
        writable = select.poll()
        writable.register(self._input, select.POLLOUT)
        with contextlib.suppress(BrokenPipeError):
            for buffer in buffers:
                rest = memoryview(buffer)
                while rest:
                    writable.poll()
                    with contextlib.suppress(BlockingIOError):
                        rest = rest[os.write(self._input, rest) :]

    def write_at_once(self, data: bytes) -> bool:
        try:
            os.write(self._input, data)
        except BlockingIOError:
            return False
        except BrokenPipeError:
            pass
        return True

    def end_input(self, wait_for_answers: Callable[[], None]) -> None:
        self._disconnect_input()

    def abort(self) -> None:
        self.process.terminate()

    def finish(self, fault: str) -> Ending:
        self._stdout.close()
        code = self.process.wait()
        self._message_reader.join(1)
        how = fault or (f"signal {-code} killed it" if code < 0 else f"it exited with {code}")
        return Ending("\n".join([f"{self.peer} has ended: {how}", *self._messages]), code == 0)

    def disown(self) -> None:
        """The pipes would keep the program from seeing its client die."""
        self._disconnect_input()
        self._stdout.close()
        self._stderr.close()

    def _disconnect_input(self) -> None:
        """Gives the program the end of its input. Later writes go nowhere."""
        os.dup2(_nowhere, self._input, inheritable=False)

    def _read_messages(self) -> None:
        """Passes the program's stderr on, so that a notebook too shows the progress of a pull."""
        with self._stderr:
            for line in lines_of(self._stderr):
                text = line.decode(errors="replace")
                self._messages.append(text.strip())
                if self.shows_messages and sys.stderr is not None:
                    with contextlib.suppress(OSError, ValueError):
                        sys.stderr.write(text + "\n")
                        sys.stderr.flush()
