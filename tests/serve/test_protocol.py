"""`cofferdam serve` as a client in any language sees it."""

import base64
import json
import os
import subprocess
import time

import pytest
from testing.serving import Server, serving
from testing.support import containers_of, program, until

from cofferdam._program import find_program


@pytest.fixture(scope="module")
def server():
    with serving("--isolation", "clean", "--max-line", "1m") as shared:
        yield shared


def test_it_states_its_version(server):
    version = subprocess.check_output([find_program(), "--version"], text=True).split()[1]
    assert server.call("initialize") == {
        "protocol": 6,
        "version": version,
        "max_line": 2**20,
        "max_message": 2**30,
        "max_input": 2**28,
        "max_script": 2**24,
    }


def test_requests_and_results_are_those_of_batch(server):
    request = {"script": "cat; printf '\\377' >&2; exit 3", "stdin": "é", "files": {"a": "b"}, "collect": ["a"]}
    batch = subprocess.run([find_program(), "batch"], input=json.dumps(request).encode(), capture_output=True)
    expected, served = json.loads(batch.stdout), server.call("run", **request)
    assert set(served) == set(expected) - {"id"}
    for field in ("status", "exit_code", "stdout", "stderr", "stderr_base64", "files", "file_modes"):
        assert served[field] == expected[field]
    assert (served["exit_code"], served["stdout"]) == (3, "é")


def test_a_piped_request_is_answered():
    line = b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": "a", "method": "stats"}\r\n\r\n'
    done = subprocess.run([find_program(), "serve"], input=line, capture_output=True, check=True)
    assert json.loads(done.stdout)["result"]["running"] == 0


@pytest.mark.parametrize(
    ("line", "number", "code"),
    [
        ("{", None, -32700),
        ('"' + "x" * 2**20 + '"', None, -32700),
        ('{"jsonrpc":"2.0","id":7,"method":"run","params":' + "[" * 99 + "]" * 99 + "}", 7, -32700),
        ('{"jsonrpc":"2.0","method":"run","params":{"script":"\\ud800"},"id":7}', 7, -32700),
        ("[]", None, -32600),
        ('{"id":7,"method":"stats"}', 7, -32600),
        ('{"jsonrpc":"2.0","id":7,"method":"nothing"}', 7, -32601),
        ('{"jsonrpc":"2.0","id":7,"method":"run","params":[]}', 7, -32602),
    ],
    ids=range(8),
)
def test_a_bad_line_gets_an_error_and_the_next_one_works(server, line, number, code):
    server.write(line)
    answer = server.read()
    assert (answer["id"], answer["error"]["code"]) == (number, code)
    assert server.call("run", script="echo ok")["stdout"] == "ok\n"


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("run", {}, "either script or argv"),
        ("run", {"script": "", "timeout": 5}, "unknown field 'timeout'"),
        ("run", {"script": "", "sandbox": 999}, "no sandbox 999"),
        ("spawn", {"script": ""}, "sandbox is missing"),
        ("sandbox.open", {"script": "ls"}, "belongs to a command"),
        ("command.read", {"command": "1"}, "command must be a whole number"),
        ("stats", {"all": True}, "unknown field 'all'"),
        ("shutdown", {"drain": True, "within_ms": 1}, "not both"),
    ],
)
def test_bad_params_are_named(server, method, params, cause):
    error = server.error(method, **params)
    assert (error["code"], error["data"]) == (-32602, {"error_code": "invalid_request"})
    assert cause in error["message"]


def test_going_beyond_the_options_needs_trust(server, tmp_path):
    box = server.call("sandbox.open", memory="256m")["sandbox"]
    for method, params in [
        ("initialize", {"defaults": {}}),
        ("run", {"script": "", "user": "root"}),
        ("run", {"script": "", "sandbox": box, "copy_in": [{"from": "/etc", "to": "."}]}),
        ("start", {"script": "", "memory": "none"}),
        ("prewarm", {"count": 1, "image": "other"}),
        ("sandbox.open", {"allow_host": ["example.test"]}),
        ("sandbox.open", {"lifetime_ms": 10**9}),
        ("sandbox.snapshot", {"sandbox": box, "image": "x"}),
        ("file.read", {"sandbox": box, "path": "/etc/shadow", "user": "root"}),
        ("file.copy_in", {"sandbox": box, "path": ".", "from": "/etc"}),
        ("file.copy_out", {"sandbox": box, "path": ".", "to": str(tmp_path)}),
        ("workspace.catalogue", {}),
        ("image.build", {}),
        ("image.pull", {"image": "x"}),
        ("image.remove_snapshots", {}),
        ("network.create", {"name": "x"}),
    ]:
        assert "--trust-requests" in server.error(method, **params)["message"], method
    assert "another memory" in server.call("run", script="", sandbox=box, memory="512m")["error"]
    assert server.error("file.read", sandbox=box, path="gone")["data"] == {"errno": 2}
    server.call("sandbox.close", sandbox=box)
    assert server.error("file.stat", sandbox=box, path=".")["data"] == {"error_code": "sandbox_closed"}


def test_a_batch_of_calls_gets_one_answer(server):
    calls = [{"jsonrpc": "2.0", "id": word, "method": "run", "params": {"argv": ["echo", word]}} for word in "ab"]
    server.write(json.dumps([*calls, {"jsonrpc": "2.0", "method": "stats"}]))
    assert {answer["id"]: answer["result"]["stdout"] for answer in server.read()} == {"a": "a\n", "b": "b\n"}


def test_a_cancelled_call_is_answered_and_its_id_is_unique_meanwhile(server):
    number = server.send("run", script="sleep 100", timeout_ms=100_000)
    server.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": "stats"}))
    assert "in progress" in server.answer(number)["error"]["message"]
    server.write(json.dumps({"jsonrpc": "2.0", "method": "cancel", "params": {"id": number}}))
    assert server.answer(number)["result"]["status"] == "cancelled"


def test_a_command_waits_for_its_reader(server):
    box = server.call("sandbox.open")["sandbox"]
    command = server.call("start", sandbox=box, script="touch a; head -c 20M /dev/zero; touch b")["command"]
    time.sleep(1)
    until(lambda: server.call("run", sandbox=box, script="ls")["stdout"] == "a\n")
    size = 0
    while chunk := server.call("command.read", command=command):
        size += len(base64.b64decode(chunk["data_base64"]))
    assert (size, server.call("run", sandbox=box, script="ls")["stdout"]) == (20 << 20, "a\nb\n")
    server.call("release", handle=box)
    server.call("release", handle=command)
    assert "released" in server.error("command.wait", command=command)["message"]


def test_calls_beyond_the_limit_are_refused_and_cancel_still_works():
    with serving("--max-queued", "4") as server:
        box = server.call("sandbox.open")["sandbox"]
        command = server.call("spawn", sandbox=box, script="sleep 100")["command"]
        waits = [server.send("command.wait", command=command) for _ in range(4100)]
        assert server.error("stats")["data"] == {"error_code": "queue_full"}
        server.call("cancel", id=waits[0])
        assert server.answer(waits[0])["error"]["data"] == {"error_code": "cancelled"}
        server.call("command.cancel", command=command)
        assert {server.answer(number)["result"]["status"] for number in waits[1:]} == {"cancelled"}


def test_no_run_starts_while_results_are_unread(tmp_path):
    os.chmod(tmp_path, 0o777)
    with serving("--jobs", "1", "--isolation", "reuse", "--workspace", str(tmp_path)) as server:
        script = "echo >>count; head -c 1M /dev/zero | tr '\\0' x"
        calls = [server.send("run", script=script) for _ in range(60)]

        def count():
            return (tmp_path / "count").stat().st_size if (tmp_path / "count").exists() else 0

        until(lambda: count() >= 16)
        time.sleep(3)
        assert count() < 25
        assert {server.answer(number)["result"]["stdout_bytes"] for number in calls} == {2**20}


def test_a_shutdown_before_the_end_of_the_input_ends_every_call():
    with serving() as server:
        box = server.call("sandbox.open")["sandbox"]
        command = server.call("spawn", sandbox=box, script="sleep 1000")["command"]
        calls = [
            server.send("command.write", command=command, data="x" * 2**22),
            server.send("command.wait", command=command),
            server.send("run", script="sleep 1000", timeout_ms=1_000_000),
        ]
        server.send("shutdown")
        server.process.stdin.close()
        assert server.answer(calls[2])["result"]["status"] == "cancelled"
        assert all(server.answer(number) for number in calls[:2])


def test_a_client_that_stops_reading_for_good_ends_it():
    server = Server()
    with server.process:
        server.call("sandbox.open")
        server.process.stdout.close()
        server.send("stats")
        assert server.process.wait() == 141
    assert containers_of(server.process.pid) == []


def test_a_repeated_key_is_refused_under_its_id(server):
    server.write('{"jsonrpc": "2.0", "id": "twice", "method": "run", "params": {"script": "a", "script": "b"}}')
    assert server.answer("twice")["error"]["message"] == "the key 'script' is given twice"


def test_calls_that_wait_for_a_shell_count_as_queued():
    with serving("--max-queued", "2") as server:
        box = server.call("sandbox.open")["sandbox"]
        calls = [server.send("run", sandbox=box, shell="s", script="sleep 99") for _ in range(6)]
        assert [server.answer(call)["result"]["error_code"] for call in calls[3:]] == ["queue_full"] * 3
        assert not server.early


def test_a_call_that_is_piped_in_is_answered_however_long_it_takes():
    call = {"jsonrpc": "2.0", "id": 7, "method": "run", "params": {"script": "sleep 3.5; echo late"}}
    assert json.loads(program("serve", input=json.dumps(call) + "\n").stdout)["result"]["stdout"] == "late\n"
