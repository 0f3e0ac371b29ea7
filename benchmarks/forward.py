"""One round of requests through `forward`, in turns with the same server on the host's loopback."""

import contextlib
import http.client
import subprocess
from collections.abc import Callable
from pathlib import Path

from sampling import HOST_PYTHON, MIB, compare

import cofferdam

SERVER = Path(__file__).with_name("port_server.py")
BUFFER = bytearray(MIB)


def fetcher(port: int, size: int, keeps_connection: bool, stack: contextlib.ExitStack) -> Callable[[int], object]:
    connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)))

    def fetch(_: int) -> bool:
        connection.request("GET", f"/{size}")
        answer = connection.getresponse()
        received = sum(iter(lambda: answer.readinto(BUFFER), 0))
        if not keeps_connection:
            connection.close()
        return received == size

    return fetch


with contextlib.ExitStack() as opened:
    host = opened.enter_context(subprocess.Popen([HOST_PYTHON, SERVER], stdout=subprocess.PIPE))
    opened.callback(host.kill)
    box = opened.enter_context(opened.enter_context(cofferdam.Runner()).sandbox())
    announced = box.spawn(["python3", "-c", SERVER.read_text()]).read()
    assert announced and host.stdout
    forward = opened.enter_context(box.forward(int(announced.data.split()[0])))
    ports = {"loopback": int(host.stdout.readline().split()[0]), "forward": forward.port}
    for workload, length, reuses, count in (
        ("A request from Python", 100, True, 200),
        ("A request from Python, on a new connection", 100, False, 100),
        ("A download of 256 MiB from Python", 256 * MIB, True, 2),
    ):
        compare(workload, count, {method: fetcher(port, length, reuses, opened) for method, port in ports.items()})
