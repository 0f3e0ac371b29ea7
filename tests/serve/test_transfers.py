"""Bulk data between `cofferdam serve` and a client, as raw parts and as JSON."""

import base64
import fcntl
import json
import os
import termios

import pytest
from testing.serving import serving
from testing.support import peak_memory_of, until

MIB = 1 << 20


@pytest.fixture
def server():
    with serving("--isolation", "clean", "--trust-requests") as one:
        yield one


def send_chunk(server, number, data, sizes=()):
    server.process.stdin.write(f"#{' '.join(map(str, [number, len(data), *sizes]))}\n".encode() + data)
    server.process.stdin.flush()


def call_text(number, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "run", "params": params}).encode()


def test_a_call_is_answered_while_another_is_half_sent(server):
    text = call_text("large", script="cat - f", stdin_part=1, files_part={"f": 0})
    send_chunk(server, 7, text + b"\n#f", [len(text), 4, 2])
    assert server.call("run", script="echo passed")["stdout"] == "passed\n"
    send_chunk(server, 7, b"\0in")
    assert server.answer("large")["result"]["stdout"] == "in\n#f\0"


def test_a_call_is_answered_while_a_large_result_is_half_read(server):
    server.call("initialize", parts=True)
    server.send("run", script="truncate -s 40M f", collect=["f"])
    output = server.process.stdout
    _, length, *sizes = map(int, output.readline()[1:].split())
    result = json.loads(output.read(length)[: sizes[0]])["result"]
    assert sizes[1 + result["files_part"]["f"]] == 40 * MIB

    small = server.send("stats")
    until(lambda: fcntl.ioctl(server.process.stdin, termios.FIONREAD, bytes(4)) == bytes(4))
    received = length
    while (line := output.readline()).startswith(b"#"):
        received += len(output.read(int(line.split()[1])))
    assert json.loads(line)["id"] == small
    assert received < sum(sizes)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"stdin_part": 1}, "names a part that the message does not have"),
        ({"stdin_part": 0, "stdin": "x"}, "not two of them"),
        ({"stdin_part": 0, "files_part": {"f": 0}}, "names a part a second time"),
        ({"files_part": {"f": 0}, "files": {"f": ""}}, "in only one of"),
        ({"files_part": [0]}, "must be an object"),
    ],
)
def test_a_wrong_part_is_named(server, params, cause):
    text = call_text("wrong", script="true", **params)
    send_chunk(server, 1, text + b"x", [len(text), 1])
    assert cause in server.answer("wrong")["error"]["message"]


def test_two_calls_of_a_batch_cannot_share_a_part(server):
    text = b"[%s,%s]" % tuple(call_text(number, script="wc -c", stdin_part=0) for number in (1, 2))
    send_chunk(server, 1, text + b"hello", [len(text), 5])
    first, second = sorted(server.read(), key=lambda answer: answer["id"])
    assert first["result"]["stdout"] == "5\n"
    assert "a second time" in second["error"]["message"]


def test_a_large_line_gives_what_a_small_one_does(server):
    data, text = os.urandom(MIB), "é\n" * MIB
    files = {"files": {"text": text, "small": "s"}, "files_base64": {"data": base64.b64encode(data).decode()}}
    result = server.call("run", script="cat >in", stdin=text, collect=["in", "text", "small", "data"], **files)
    assert [result["files"][name] for name in ("in", "text", "small")] == [text, text, "s"]
    assert {name: base64.b64decode(encoded) for name, encoded in result["files_base64"].items()} == {"data": data}
    assert "is not base64" in server.error("run", script="true", stdin_base64="?" * MIB)["message"]
    assert "not two of them" in server.error("run", script="true", stdin=text, stdin_base64="AAAA")["message"]
    assert "belongs to a command" in server.error("prewarm", count=1, stdin=text)["message"]


def test_json_costs_the_server_at_most_three_times_the_data(server):
    server.call("run", script="true")
    idle = peak_memory_of(server.process.pid)
    result = server.call("run", script=r"printf '\377' >f; truncate -s 32M f", collect=["f"])
    assert len(base64.b64decode(result["files_base64"]["f"])) == 32 * MIB
    assert server.call("run", script="wc -c", stdin_base64=result["files_base64"]["f"])["stdout"] == f"{32 * MIB}\n"
    # Under a sanitizer, freed memory is held back.
    if "asan" not in os.environ["COFFERDAM_PROGRAM"]:
        assert peak_memory_of(server.process.pid) - idle <= 3 * 32 * MIB
