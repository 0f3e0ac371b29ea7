"""Ports of a sandbox, through `forward`. sandbox/ports.cpp has the stream that it is built on."""

import asyncio
import errno
import hashlib
import os
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_package.through_service import local_only
from testing.servers import ECHO, start_server
from testing.serving import serving
from testing.support import SOURCE_FOLDER

import cofferdam


@pytest.fixture(scope="module")
def box(runner):
    with runner.sandbox() as opened:
        start_server(opened, ECHO)
        yield opened


def connect(forward):
    return socket.create_connection(("127.0.0.1", forward.port), timeout=60)


def echo(forward, data):
    with connect(forward) as client, ThreadPoolExecutor() as pool, client.makefile("rb") as answers:
        pool.submit(lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR)))
        return answers.read()


def test_bytes_pass_both_ways_at_once_and_so_does_their_end(box):
    data = os.urandom(30 << 20)
    with box.forward(7000) as forward:
        assert hashlib.sha256(echo(forward, data)).digest() == hashlib.sha256(data).digest()
        assert echo(forward, b"") == b""


def test_more_clients_than_the_limit_take_turns(box):
    with box.forward(7000) as forward:
        clients = [connect(forward) for _ in range(100)]
        for client in clients:
            client.sendall(b"x")
        for client in clients:
            with client:
                assert client.recv(1) == b"x"


def test_a_port_where_nothing_listens_resets_the_client_and_works_later(box):
    with box.forward(8000) as forward:
        # Only the first call on a socket learns of a reset, so no other thread may use this one.
        with pytest.raises(ConnectionResetError), connect(forward) as client:
            client.recv(1)
        box.write_file("page", "text")
        start_server(box, "import http.server as h; h.test(h.SimpleHTTPRequestHandler, port=8000, bind='0.0.0.0')")
        assert urllib.request.urlopen(f"http://127.0.0.1:{forward.port}/page").read() == b"text"


def test_a_client_that_only_writes_learns_that_the_server_has_gone(box):
    start_server(box, "import socket\ns = socket.create_server(('', 7100))\nprint(flush=True)\ns.accept()[0].close()")
    with box.forward(7100) as forward, connect(forward) as client:
        assert client.recv(1) == b""
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                client.sendall(bytes(1 << 20))


def test_it_listens_only_on_the_loopback_and_until_it_is_closed(box):
    with box.forward(7000) as forward, connect(forward) as client:
        client.sendall(b"x")
        assert client.recv(1) == b"x"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", forward.port))
        with pytest.raises(OSError, match=str(forward.port)) as taken:
            box.forward(7000, local_port=forward.port)
        assert taken.value.errno == errno.EADDRINUSE
        forward.close()
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    with pytest.raises(ConnectionRefusedError):
        connect(forward)
    with box.forward(7000, local_port=forward.port) as again:
        assert echo(again, b"again") == b"again"
    for port in (0, 65536):
        with pytest.raises(ValueError, match="from 1 to 65535"):
            box.forward(port)


def test_the_sandboxs_end_resets_its_clients():
    async def use():
        async with cofferdam.AsyncRunner() as runner, runner.sandbox() as box, box.forward(7000) as forward:
            await (await box.spawn(["python3", "-c", ECHO])).read()
            reader, writer = await asyncio.open_connection("127.0.0.1", forward.port)
            writer.write(b"x")
            assert await reader.read(1) == b"x"
            await box.close()
            with pytest.raises(ConnectionResetError):
                await reader.read(1)
            writer.close()

    asyncio.run(use())


@local_only("it speaks to the program itself")
def test_a_client_that_is_not_trusted_cannot_listen_on_the_host():
    with serving() as server:
        handle = server.call("sandbox.open")["sandbox"]
        assert "--trust-requests" in server.error("sandbox.forward", sandbox=handle, port=80)["message"]


@local_only("the example makes its own runner")
def test_chromium_shows_the_examples_web_app(tmp_path):
    command = [sys.executable, SOURCE_FOLDER / "examples/preview.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as example:
        url = example.stdout.readline().strip()
        # The browser resolves no name, so it reaches nothing but the example.
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
        browser += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={tmp_path}"]
        browser += ["--virtual-time-budget=10000", "--dump-dom", url]
        page = subprocess.run(browser, check=True, capture_output=True, text=True, timeout=200).stdout
    assert '<p id="primes">2, 3, 5, 7, 11, 13, 17, 19</p>' in page
    assert example.returncode == 0
