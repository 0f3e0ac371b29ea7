"""The service's connections: their limits, TLS, and the drain."""

import base64
import contextlib
import errno
import http.client
import json
import os
import select
import socket
import ssl
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from testing.oci import entry, tar
from testing.service import Service, make_certificate
from testing.support import MIB, containers_of, peak_memory_of, program, until
from websockets.exceptions import ConnectionClosed

import cofferdam


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--isolation", "clean", "--max-body", "8m") as started:
        yield started


def head(service, line, *fields):
    return "\r\n".join(
        [f"{line} HTTP/1.1", "Host: a", f"Authorization: Bearer {service.key}", *fields, "", ""]
    ).encode()


def answer_to(service, data):
    """Returns all that comes until the service closes the connection."""
    with service.socket() as client, client.makefile("rb") as answers:
        client.sendall(data)
        return answers.read()


def test_a_result_is_whole_and_true(service):
    data = bytes(range(256)) * 4096
    fields = {"stdin_base64": base64.b64encode(data).decode(), "output_limit": "2m"}
    result = service.run("cat; exit 3", **fields).json
    assert (base64.b64decode(result["stdout_base64"]), result["exit_code"]) == (data, 3)
    assert service.run("sleep 20", timeout_ms=100).json["limit_hit"] == "wall_time"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "JSON"),
        (b"[]", "object"),
        (b"{}", "script"),
        (b'{"script": "", "timeout": 1}', "timeout"),
        (b'{"script": "a", "script": "b"}', "script"),
        (b"[" * 100_000, "deep"),
    ],
)
def test_a_bad_request_is_told_its_cause(service, body, cause):
    answer = service.http("POST", "/v1/run", body)
    assert (answer.status, answer.json["error_code"], cause in answer.json["error"]) == (400, "invalid_request", True)


def test_the_limit_of_depth_holds_for_a_body(tmp_path):
    with Service(tmp_path, "--max-depth", "1") as service:
        for route in ("/v1/run", "/run_code"):
            assert "deep" in service.http("POST", route, b'{"files": {"a": ""}}').json["error"]
        assert service.run("echo flat").json["stdout"] == "flat\n"


def test_routes_and_methods(service):
    assert service.http("GET", "/v1/run").headers["Allow"] == "POST"
    assert [service.http("GET", path).status for path in ("/none", "/v1/rpc", "/v1/ping/?a=b")] == [404, 426, 200]
    pipelined = head(service, "HEAD /v1/ping") + head(service, "GET /v1/ping", "Connection: close")
    answers = answer_to(service, pipelined)
    assert (answers.count(b"200 OK"), answers.count(b"pong")) == (2, 1)


def test_input_past_a_limit_is_refused_before_it_has_all_come(service):
    chunks = head(service, "POST /v1/run", "Transfer-Encoding: chunked") + (b"100000\r\n" + bytes(MIB) + b"\r\n") * 9
    for data, status in [
        (head(service, "POST /v1/run", f"Content-Length: {8 * MIB + 1}"), 413),
        (chunks, 413),
        (head(service, "GET /v1/ping", "A: " + "a" * 20_000)[:-4], 431),
        (head(service, "POST /v1/run", "Content-Length: 1", "Content-Length: 2"), 400),
        (b"\x16\x03\x01 is not HTTP\r\n\r\n", 400),
    ]:
        assert answer_to(service, data).startswith(b"HTTP/1.1 %d " % status)
    # This client reads nothing until it has sent everything.
    assert service.http("POST", "/v1/run", bytes(40 * MIB)).status == 413


def test_a_client_that_asks_first_is_invited_to_send_its_body(service):
    body = b'{"script": "echo hi"}'
    with service.socket() as client:
        client.sendall(head(service, "POST /v1/run", f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_a_client_that_goes_has_its_work_cancelled(service):
    body = b'{"script": "sleep 200", "timeout_ms": 200000}'
    with service.socket() as client, service.session() as session:
        client.sendall(head(service, "POST /v1/run", f"Content-Length: {len(body)}") + body)
        session.send("run", **json.loads(body))
        session.call("sandbox.open")
        command = session.call("start", script="sleep 200", timeout_ms=200_000)["command"]
        session.send("command.write", command=command, data="x" * 8 * MIB)
        until(lambda: service.gauge("runs_running") == 4)
    until(lambda: service.gauge("runs_running") == 0)


def test_a_silent_client_is_dropped(service):
    with service.socket() as silent:
        assert answer_to(service, b"GET /healthz HTTP/1.1\r\n") == silent.recv(1) == b""


def test_idle_connections_make_room_and_busy_ones_do_not(tmp_path):
    with Service(tmp_path, "--max-clients", "4") as service, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(service.socket()) for _ in range(40)]
        sessions = [stack.enter_context(service.session()) for _ in range(4)]
        assert [client.recv(1) for client in idle] == [b""] * 40
        assert stack.enter_context(service.socket()).recv(100).startswith(b"HTTP/1.1 503")
        assert all(session.call("stats")["running"] == 0 for session in sessions)


def test_a_client_that_reads_nothing_holds_up_no_other_and_costs_bounded_memory(tmp_path):
    with Service(tmp_path, "--isolation", "clean", "--jobs", "4") as service, service.session(max_queue=1) as slow:
        other = service.add_key("other")
        for _ in range(200):
            slow.send("run", script="yes | head -c 8M", output_limit="8m")
        until(lambda: service.gauge("runs_running") == 0 and service.gauge("runs_queued") > 0)
        assert service.run("echo served", other).json["stdout"] == "served\n"
        assert service.gauge("runs_queued") > 100
        assert peak_memory_of(service.process.pid) < 1024 * MIB
        slow.websocket.close_socket()
        until(lambda: service.gauge("runs_queued") == 0)


def archive_of(*entries):
    return base64.b64encode(tar(*(entry(name, type=kind, linkname=target) for name, kind, target in entries))).decode()


def test_a_hostile_archive_writes_nothing_on_the_server(tmp_path, monkeypatch):
    outside, temporary = tmp_path / "outside", tmp_path / "temporary"
    outside.mkdir(), temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    link, file = ("a", tarfile.SYMTYPE, str(outside)), tarfile.REGTYPE
    with Service(tmp_path) as service, service.session() as session:
        box = session.call("sandbox.open")["sandbox"]
        for entries in [
            [(f"{outside}/x", file, "")],
            [("../../../../outside/x", file, "")],
            [link, ("a/x", file, "")],
            [link, ("a/x", tarfile.SYMTYPE, "y")],
            [("a", tarfile.SYMTYPE, f"{outside}/x"), ("a", file, "")],
            [("a", tarfile.DIRTYPE, ""), ("a", file, "")],
            [(".", tarfile.SYMTYPE, str(outside)), ("x", file, "")],
            [("x", tarfile.LNKTYPE, str(service.keys))],
            [("x", tarfile.CHRTYPE, "")],
        ]:
            sent = session.send("file.copy_in", sandbox=box, path=".", archive_base64=archive_of(*entries))
            assert str(temporary) not in session.answer(sent)["error"]["message"]
        session.call("file.copy_in", sandbox=box, path=".", archive_base64=archive_of(link, ("b/c", file, "")))
        assert session.call("run", sandbox=box, script="readlink a; ls b")["stdout"] == f"{outside}\nc\n"
        until(lambda: list(temporary.glob("cofferdam-copies-*/*")) == [])
    assert list(outside.iterdir()) == []


def test_a_copy_that_is_too_large_to_send_does_not_cost_the_result(tmp_path):
    with Service(tmp_path, "--max-collect", "1m") as service, cofferdam.connect(service.url, key=service.key) as runner:
        copies = [(name, tmp_path / "out") for name in ("large", "small")]
        result = runner.run("head -c 2M /dev/zero >large; echo a | tee small", copy_out=copies)
        assert (result.stdout, result.succeeded, os.listdir(tmp_path / "out")) == ("a\n", False, ["small"])
        assert [(warning.path, warning.errno) for warning in result.warnings] == [("large", errno.EFBIG)]
        with pytest.raises(ValueError, match="at most 8"):
            runner.run("true", copy_out=copies * 5)


def test_batches_are_refused_or_bounded(service):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert [service.http("POST", "/mcp", [ping] * count).status for count in (64, 65)] == [200, 400]
    with service.session() as session:
        session.websocket.send(json.dumps([ping]))
        assert "batch" in session.answer(None)["error"]["message"]


def test_tls(tmp_path):
    certificate, private = make_certificate(tmp_path)
    trust = ssl.create_default_context(cafile=certificate)
    with Service(tmp_path, "--tls-cert", certificate, "--tls-key", private) as service:
        assert service.url.startswith("https://127.0.0.1:")
        with contextlib.closing(http.client.HTTPSConnection(*service.address, context=trust)) as client:
            client.request("GET", f"/k/{service.key}/v1/ping")
            assert client.getresponse().read() == b'"pong"'
        with service.session(ssl=trust) as session:
            assert session.call("run", script="cat", stdin="x" * MIB, output_limit="2m")["stdout"] == "x" * MIB
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            service.http("GET", "/healthz")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--listen 0.0.0.0:0", "--behind-proxy"),
        ("--listen 127.0.0.1", "HOST:PORT"),
        ("--listen 127.0.0.1:0 --tls-cert /dev/null --tls-key /dev/null", "not a certificate"),
        ("--listen 127.0.0.1:0 --trust-requests", "excludes"),
        ("--listen 127.0.0.1:0 --workspace /tmp", "excludes"),
        ("--listen 127.0.0.1:0 --languages /dev/null", "/dev/null"),
        ("", "--listen"),
    ],
)
def test_an_unsafe_or_wrong_start_is_refused(tmp_path, options, cause):
    done = program("serve", "--keys", tmp_path / "keys.json", *options.split())
    assert (done.returncode, done.stdout, cause in done.stderr) == (125, "", True), done.stderr


def test_sigterm_drains(tmp_path):
    options = ["--drain-timeout", "200s", "--store", tmp_path / "store.db"]
    with Service(tmp_path, *options) as service, service.session() as idle, ThreadPoolExecutor() as pool:
        idle.call("command.wait", command=idle.call("start", script="true")["command"])
        with service.session() as session:
            box = session.call("sandbox.open")["sandbox"]
            session.call("file.write", sandbox=box, path="kept", data="1")
            queued = pool.submit(service.run, "cat kept")
            operator = service.add_key("operator", "--operator")
            until(lambda: service.gauge("runs_queued", operator) == 1)
            service.process.terminate()

            assert session.answer(None)["method"] == idle.answer(None)["method"] == "draining"
            with pytest.raises(ConnectionClosed, match="1001"):
                idle.answer(None)
            with pytest.raises(ConnectionRefusedError):
                service.socket()
            session.call("sandbox.close", sandbox=box)
        assert (queued.result().json["stdout"], queued.result().headers["Connection"]) == ("1", "close")
        assert (service.process.wait(100), containers_of(service.process.pid)) == (0, [])


def test_writes_that_nothing_reads_do_not_keep_a_drain_from_ending(tmp_path):
    with Service(tmp_path, "--peers", "127.0.0.1:1", "--drain-timeout", "100ms") as home, home.session() as session:
        opened = session.call("sandbox.open")
        listening = "import socket, time\ns = socket.create_server(('', 7000))\nprint(flush=True)\ntime.sleep(500)"
        command = session.call("spawn", sandbox=opened["sandbox"], python=listening)["command"]
        session.call("command.read_log", command=command)
        session.send("command.write", command=command, data="x" * 8 * MIB)
        session.call("sandbox.detach", sandbox=opened["sandbox"])
        with Service(tmp_path, "--peers", home.url.removeprefix("http://"), "--drain-timeout", "100ms") as relay:
            with relay.websocket(f"/v1/sandboxes/{opened['id']}/ports/7000") as port:
                # An endless frame, until every buffer on its way is full.
                port.socket.sendall(b"\x82\xff" + (1 << 40).to_bytes(8, "big") + bytes(4))
                while select.select([], [port.socket], [], 1)[1]:
                    port.socket.send(bytes(1 << 16), socket.MSG_DONTWAIT)
                relay.process.terminate()
                assert relay.process.wait(100) == 0
        home.process.terminate()
        assert home.process.wait(100) == 0


def test_a_drain_has_a_delay_and_an_end(tmp_path):
    with Service(tmp_path, "--drain-delay", "200s") as service:
        service.process.terminate()
        until(lambda: service.http("GET", "/readyz").status == 503)
        assert service.run("true").json["succeeded"]
    with Service(tmp_path, "--drain-timeout", "100ms") as service, ThreadPoolExecutor() as pool:
        running = pool.submit(service.run, "sleep 200", timeout_ms=200_000)
        until(lambda: service.gauge("runs_running") == 1)
        service.process.terminate()
        assert (running.result().json["status"], service.process.wait(100)) == ("cancelled", 0)
