"""With COFFERDAM_TEST_ENGINE=service, each `Runner` and `AsyncRunner` starts a service, and is connected to it."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from testing.service import Service
from testing.support import containers_of

import cofferdam
from cofferdam import _service
from cofferdam._endpoint import Endpoint
from cofferdam._settings import split_options
from cofferdam._socket_transport import SocketTransport
from cofferdam._sync import _wait

THROUGH_SERVICE = os.environ.get("COFFERDAM_TEST_ENGINE") == "service"
WIDE_KEY = ["--operator", "--allow-root", "--allow-image", "*", "--allow-snapshot", "*", "--memory", "16g"]
WIDE_KEY += ["--output-limit", "256m", "--timeout", "1h"]


def local_only(reason):
    return pytest.mark.skipif(THROUGH_SERVICE, reason=reason)


def tenant(name):
    """Through a service, the key fixes the tenant."""
    return None if THROUGH_SERVICE else str(name)


@contextlib.contextmanager
def runner_source():
    """Gives the Python source with which another process makes a runner, and that of its program's id.

    The third value counts the containers in use, given that id. A service keeps spare ones beyond its clients' end.
    """
    if not THROUGH_SERVICE:
        yield "cofferdam.Runner()", "runner.pid", lambda pid: len(containers_of(pid))
        return
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        key = service.add_key("acme", *WIDE_KEY)
        with cofferdam.connect(service.url, key=key) as watcher:
            source = f"cofferdam.connect({service.url!r}, key={key!r})"
            yield source, service.process.pid, lambda _: watcher.stats()["running"]


class StoppingTransport(SocketTransport):
    """The service ends with the connection, as a runner's own program does."""

    def __init__(self, endpoint, route, stop):
        super().__init__(endpoint, route)
        self.stop = stop

    def finish(self, fault):
        ending = super().finish(fault)
        self.stop()
        return ending


class OwnService(_service.Service):
    def __init__(self, options):
        arguments, defaults = split_options(options)
        self.folder = tempfile.TemporaryDirectory()
        try:
            self.service = Service(Path(self.folder.name), *arguments)
        except AssertionError as error:
            self.folder.cleanup()
            raise cofferdam.ProgramError(str(error)) from None
        super().__init__(Endpoint(self.service.url, self.service.add_key("acme", *WIDE_KEY), None), defaults)
        try:
            _wait(self.started())
        except Exception:
            self._current.exited.wait()
            raise

    @property
    def pid(self):
        return self.service.process.pid

    def _make_transport(self, route):
        return StoppingTransport(self._endpoint, route, self.stop)

    def stop(self):
        self.service.stop()
        self.folder.cleanup()
