"""10,000 cells and 10,000 connections leave the memory and the descriptors of every process as they were."""

import os
import re
import socket
from pathlib import Path

import pytest
from testing.servers import ECHO, start_server
from testing.support import MIB

import cofferdam


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return children + [further for child in children for further in descendants(child)]


def state_of(runner):
    """On the oci engine, the guest and the sandbox's processes descend from the program."""
    return {
        pid: (
            int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024,
            len(os.listdir(f"/proc/{pid}/fd")),
        )
        for pid in [os.getpid(), runner.pid, *descendants(runner.pid)]
    }


@pytest.fixture
def runner():
    with cofferdam.Runner(engine="oci", cpus="none") as own:
        yield own


def check_flat(runner, box, step):
    for number in range(2000):
        step(number)
    box.run("sleep 1")
    before = state_of(runner)
    for number in range(10_000):
        step(number)
    box.run("sleep 1")
    after = state_of(runner)
    names = {Path(f"/proc/{pid}/comm").read_text().strip() for pid in after}
    assert {"guest", "python3"} <= names
    for pid, (memory, descriptors) in after.items():
        assert memory < before[pid][0] + MIB, Path(f"/proc/{pid}/comm").read_text()
        assert descriptors <= before[pid][1]


def test_cells(runner):
    sources = ["n = {}; display(n); n", "def f(): return {}\nprint(input()); f()", "[][{}]"]

    def step(number):
        result = box.python(sources[number % 3].format(number), interpreter="main", stdin="a")
        assert (
            result.exception.name == "IndexError"
            if number % 3 == 2
            else result.outputs[-1]["text/plain"] == str(number)
        )

    with runner.sandbox() as box:
        check_flat(runner, box, step)


def test_connections(runner):
    def step(number):
        with socket.create_connection(("127.0.0.1", forward.port), timeout=60) as client:
            client.sendall(b"x")
            assert client.recv(1) == b"x"
            # Half of the clients reset the connection.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([number % 2]).ljust(8, b"\0"))

    with runner.sandbox(output_limit=1024) as box, box.forward(7000) as forward:
        start_server(
            box,
            ECHO.replace(
                "class Server(socketserver.ThreadingTCPServer):",
                "class Server(socketserver.TCPServer):\n    def handle_error(*_): pass",
            ),
        )
        check_flat(runner, box, step)
