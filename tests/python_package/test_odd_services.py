"""`connect` against stand-ins: services that are hostile, broken, silent or slow."""

import asyncio
import errno
import gc
import io
import json
import logging
import os
import socket
import tarfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_package.mock_service import USUAL, mock_service, reply
from testing.support import until

import cofferdam

KEY = "the-secret-key"


def member(name, kind=tarfile.REGTYPE, target="", **fields):
    header = tarfile.TarInfo(name)
    header.type, header.linkname = kind, target
    header.size = 6 if kind == tarfile.REGTYPE else 0
    for field, value in fields.items():
        setattr(header, field, value)
    return header


def link(name, target):
    return member(name, tarfile.SYMTYPE, target)


def archive_of(*members):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for header in members:
            archive.addfile(header, io.BytesIO(b"theirs"))
    return output.getvalue()


def sending(archive):
    def answer(socket, call):
        if call["method"] in ("file.copy_out", "workspace.export"):
            reply(socket, call, {"skipped": [], "warning": None, "data_part": 0}, archive)

    return mock_service(answer)


@pytest.fixture
def outside(outside, tmp_path):
    """Nothing but the target may appear beside the folder either."""
    yield outside
    assert set(os.listdir(tmp_path)) <= {"outside", "target"}


HOSTILE = {
    "a parent": (errno.EPROTO, lambda _: archive_of(member("../outside/kept"))),
    "a parent inside": (errno.EPROTO, lambda _: archive_of(member("a/../../outside/kept"))),
    "an absolute name": (errno.EPROTO, lambda outside: archive_of(member(f"{outside}/kept"))),
    "a NUL": (errno.EPROTO, lambda _: archive_of(member("a", pax_headers={"path": "a\0b"}))),
    "the target as a link": (errno.EPROTO, lambda _: archive_of(link(".", "outside"), member("kept"))),
    "a hard link": (errno.EPROTO, lambda _: archive_of(member("a", tarfile.LNKTYPE, "../outside/kept"))),
    "a device": (errno.EPROTO, lambda _: archive_of(member("a", tarfile.CHRTYPE))),
    "a FIFO": (errno.EPROTO, lambda _: archive_of(member("a", tarfile.FIFOTYPE))),
    "a sparse file": (errno.EPROTO, lambda _: archive_of(member("a", pax_headers={"GNU.sparse.map": "9999,6"}))),
    "a negative size": (errno.EPROTO, lambda _: archive_of(member("a", pax_headers={"size": "-1536"}))),
    "a huge time": (errno.EPROTO, lambda _: archive_of(member("a", pax_headers={"mtime": "1e999999"}))),
    "no time": (errno.EPROTO, lambda _: archive_of(member("a", pax_headers={"mtime": "nan"}))),
    "cut short": (errno.EPROTO, lambda _: archive_of(member("a"))[:515]),
    "no archive": (errno.EPROTO, lambda _: b"text" * 1000),
    "through a link": (errno.ENOTDIR, lambda _: archive_of(link("a", "../outside"), member("a/kept"))),
    "a link through a link": (errno.ENOTDIR, lambda _: archive_of(link("a", "../outside"), link("a/b", "c"))),
    "a folder over a link": (
        errno.ENOTDIR,
        lambda _: archive_of(link("a", "../outside"), member("a", tarfile.DIRTYPE)),
    ),
    "a link over a folder": (
        errno.EISDIR,
        lambda _: archive_of(member("a", tarfile.DIRTYPE), link("a", "../outside"), member("a/kept")),
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("exports", [False, True])
def test_a_hostile_archive_writes_nothing_outside(tmp_path, outside, name, exports):
    number, make_archive = HOSTILE[name]
    with sending(make_archive(outside)) as url, cofferdam.connect(url) as runner, pytest.raises(OSError) as caught:
        (runner.workspaces.export if exports else runner.sandbox().copy_out)("a", tmp_path / "target")
    assert caught.value.errno == number
    assert list(tmp_path.glob("target/.*")) == []


def test_a_file_replaces_a_link_and_gets_no_set_id_bit(tmp_path, outside):
    archive = archive_of(link("b", "../outside/kept"), link("a", "../outside/kept"), member("./a", mode=0o6755))
    with sending(archive) as url, cofferdam.connect(url) as runner:
        runner.workspaces.export("acme", tmp_path / "target")
    assert ((tmp_path / "target/a").lstat().st_mode, (tmp_path / "target/a").read_text()) == (0o100755, "theirs")


@pytest.mark.parametrize("name", ["..\\outside\\file", "C:file", ".. /file", "a/NUL.txt", "file:stream"])
def test_names_that_are_special_on_windows_are_refused_there(tmp_path, monkeypatch, name):
    with sending(archive_of(member(name), member("console.txt"))) as url, cofferdam.connect(url) as runner:
        runner.workspaces.export("acme", tmp_path / "elsewhere")
        monkeypatch.setattr("cofferdam._unpacking._REFUSES_WINDOWS_NAMES", True)
        with pytest.raises(OSError, match="not allowed"):
            runner.workspaces.export("acme", tmp_path / "target")


def test_a_copy_over_the_services_limit_is_not_sent(tmp_path):
    (tmp_path / "large").write_bytes(bytes(1 << 20))
    with sending(b"") as url, cofferdam.connect(url) as runner, pytest.raises(OSError, match="large") as caught:
        runner.sandbox().copy_in(tmp_path)
    assert caught.value.errno == errno.EFBIG


@pytest.mark.parametrize(
    ("path", "key", "variable", "route"),
    [
        ("", f" {KEY}\n", "other", "/v1/rpc"),
        ("/under/", None, f"{KEY}\n", "/under/v1/rpc"),
        (f"/under/k/{KEY}/", None, "other", "/under/v1/rpc"),
        ("/k/other", KEY, "", "/v1/rpc"),
    ],
)
def test_the_key_goes_in_a_header_and_nowhere_else(monkeypatch, caplog, path, key, variable, route):
    monkeypatch.setenv("COFFERDAM_KEY", variable)
    seen = []

    def refuse(socket, request):
        seen.append((request.path, request.headers["Authorization"], "Sec-WebSocket-Extensions" in request.headers))
        return socket.respond(401, json.dumps({"error": f"{KEY} is unknown", "error_code": "unauthorized"}))

    caplog.set_level(logging.DEBUG)
    with mock_service(None, process_request=refuse, logger=logging.Logger("mock")) as url:
        with pytest.raises(cofferdam.RefusedError, match="401: KEY is unknown") as caught:
            cofferdam.connect(url + path, key=key)
    assert (seen, caught.value.code) == ([(route, f"Bearer {KEY}", False)], "unauthorized")
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize(
    ("url", "options"),
    [
        (f"ftp://127.0.0.1/k/{KEY}/", {}),
        (f"127.0.0.1:1/k/{KEY}/", {}),
        (f"http://127.0.0.1:{KEY}", {}),
        (f"http://me:{KEY}@127.0.0.1:1", {}),
        (f"http://127.0.0.1:1/?key={KEY}", {}),
        ("http://127.0.0.1:1", {"key": f"{KEY}\r\nOther: header"}),
        ("http://127.0.0.1:1", {"ca_file": "ca.pem"}),
        ("https://127.0.0.1:1", {"ca_file": os.devnull}),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(url, options):
    with pytest.raises(cofferdam.InvalidRequestError) as caught:
        cofferdam.connect(url, **options)
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_failure_to_connect_says_why_and_leaves_nothing_behind():
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")) + threading.active_count()

    before = held()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for _ in range(50):
            with pytest.raises(cofferdam.ProgramError, match="cannot connect to http://127.0.0.1.*refused"):
                cofferdam.connect(f"http://127.0.0.1:{unused.getsockname()[1]}")
    until(lambda: held() <= before)

    with mock_service(None, process_request=lambda socket, _: socket.respond(404, "<html>")) as url:
        with pytest.raises(cofferdam.ProgramError, match="404: it does not answer as a Cofferdam service"):
            cofferdam.connect(url)
    with mock_service(lambda socket, call: reply(socket, call, USUAL["initialize"] | {"protocol": 1}) or True) as url:
        with pytest.raises(cofferdam.ProgramError, match="older than this package"):
            cofferdam.connect(url)


@pytest.mark.parametrize(
    ("misbehave", "cause"),
    [
        (lambda socket: socket.send(b"nonsense\n"), "could not be read"),
        (lambda socket: socket.socket.sendall(b"\xff\xff"), "broke the WebSocket protocol"),
        (lambda socket: socket.close(1008, "a reason"), r"\(1008\): a reason"),
    ],
)
def test_a_broken_connection_fails_every_call(misbehave, cause):
    with mock_service(lambda socket, call: call["method"] == "stats" and misbehave(socket)) as url:
        with cofferdam.connect(url) as runner:
            for _ in range(2):
                with pytest.raises(cofferdam.ProgramError, match=cause):
                    runner.stats()
            assert runner.closed


def test_a_service_that_answers_no_ping_is_lost(monkeypatch):
    pinged = threading.Event()

    def ignore_pings(socket, call):
        if call["method"] == "stats":
            socket.protocol.send_frame = lambda _: pinged.set()
            runner._connection._transport._socket._socket.settimeout(0.05)
            socket.socket.sendall(b"\x82\x00")

    with mock_service(ignore_pings, ping_interval=None, close_timeout=0) as url, cofferdam.connect(url) as runner:
        with pytest.raises(cofferdam.ProgramError, match="silent"):
            runner.stats()
        assert pinged.wait(90)


def test_the_services_pings_are_answered():
    def ping_first(socket, call):
        if call["method"] == "stats":
            reply(socket, call, {"answered": socket.ping().wait(90)})

    with mock_service(ping_first) as url, cofferdam.connect(url) as runner:
        assert runner.stats() == {"answered": True}


def test_no_call_passes_before_a_new_connection_has_taken_the_defaults():
    calls = []

    def drain_then_refuse(socket, call):
        calls.append((call["method"], call["params"].get("defaults")))
        if call["method"] == "stats":
            socket.send(b'{"jsonrpc":"2.0","method":"draining"}\n')
            reply(socket, call, {})
        elif len(calls) == 3:
            error = {"message": "too much", "data": {"error_code": "forbidden"}}
            socket.send(json.dumps({"id": call["id"], "error": error}).encode() + b"\n")
            return True

    with mock_service(drain_then_refuse) as url, cofferdam.connect(url, label="mine") as runner:
        runner.stats()
        with pytest.raises(cofferdam.RefusedError, match="too much"):
            runner.run("true")
        runner.stats()
        greeting, stats = ("initialize", {"label": "mine"}), ("stats", None)
        assert calls == [greeting, stats, greeting, greeting, stats]


def test_closing_waits_for_an_answer_that_the_shutdowns_has_passed():
    held = []

    def answer_late(socket, call):
        held.append(call)
        if [each["method"] for each in held].count("shutdown") == 2:
            reply(socket, call, None)
            # A client that closed at once would do so before its second pong.
            assert socket.ping().wait(90) and socket.ping().wait(90)
            reply(socket, held[1], {"late": True})
            return True

    with ThreadPoolExecutor() as pool, mock_service(answer_late) as url:
        with cofferdam.connect(url) as runner:
            call = pool.submit(runner.stats)
            until(lambda: len(held) == 2)
        assert call.result() == {"late": True}


async def test_connecting_leaves_the_loop_free_and_can_be_cancelled():
    accepted = asyncio.Queue()
    async with await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1", 0) as server:
        task = asyncio.create_task(cofferdam.connect_async(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        reader, writer = await accepted.get()
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"GET /v1/rpc ")
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert await reader.read() == b""
        writer.close()


async def test_an_awaited_copy_is_unpacked_off_the_loop(tmp_path, monkeypatch):
    threads = []
    monkeypatch.setattr(os, "mkdir", lambda *_: threads.append(threading.current_thread()))
    with sending(archive_of()) as url:
        async with cofferdam.connect_async(url) as runner:
            await runner.workspaces.export("acme", tmp_path / "target")
    assert len(threads) == 1 and threads != [threading.current_thread()]
