"""The file of keys, and how a running service follows it."""

import codecs
import hashlib
import json
import os
import pty
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from testing.service import Service
from testing.support import program, until
from websockets.exceptions import ConnectionClosed

from cofferdam._program import find_program

# Version 1, as a release has written it. Every later release must accept its key.
RELEASED_KEY = "cdk_000102030405060708090a0b0c0d0e0f1011121314151617"
RELEASED_FILE = """{"version": 1, "keys": [
  {"sha256":"%s","tenant":"old","created":"2027-01-04T14:46:27.986Z","operator":false,"allow_root":true,"images":["a*"],\
"snapshots":["old/*"],"max_runs":3,"max_sandboxes":null,"max_workspaces":100,"bounds":{"timeout_ms":90000,"cpus":1.5}}
]}
""" % hashlib.sha256(RELEASED_KEY.encode()).hexdigest()


def test_keys_are_added_at_once_and_listed_and_revoked(tmp_path):
    file = tmp_path / "keys.json"
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda n: program("key", "add", "--keys", file, "--tenant", f'"t\n{n}'), range(16)))
    keys = [each.stdout.strip() for each in added]
    listed = [json.loads(line) for line in program("key", "list", "--keys", file, "--json").stdout.splitlines()]
    assert {each["sha256"] for each in listed} == {hashlib.sha256(key.encode()).hexdigest() for key in keys}
    assert (len(listed), file.stat().st_mode & 0o777) == (16, 0o600)

    assert program("key", "revoke", "--keys", file, listed[0]["id"]).returncode == 0
    assert "no such key" in program("key", "revoke", "--keys", file, listed[0]["id"]).stderr
    assert len(program("key", "list", "--keys", file).stdout.splitlines()) == 15


def test_a_released_file_is_kept_as_it_is_however_it_was_saved(tmp_path):
    file = tmp_path / "keys.json"
    for text in (RELEASED_FILE.encode(), codecs.BOM_UTF8 + f"// Ours\n{RELEASED_FILE}".replace("\n", "\r\n").encode()):
        file.write_bytes(text)
        with Service(tmp_path) as service:
            assert service.run("id -u", RELEASED_KEY, user="root").json["stdout"] == "0\n"
        assert RELEASED_FILE.splitlines()[1] + "," in file.read_text().splitlines()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version"),
        ('"max_runs"', '"max_run"', "key 1: unknown field 'max_run'"),
        ('"cpus"', '"workspace"', "no bound 'workspace'"),
        ("1.5", '"many"', "cpus must be"),
        ('"old",', '"",', "tenant"),
        ('"cpus":1.5', '"memory":2048', "at least 6m"),
        ("]}\n", "", "keys.json"),
    ],
)
def test_a_wrong_file_is_named_and_left_alone(tmp_path, old, new, cause):
    file = tmp_path / "keys.json"
    file.write_text(text := RELEASED_FILE.replace(old, new))
    for command in (["key", "add", "--tenant", "a"], ["serve", "--listen", "127.0.0.1:0"]):
        done = program(*command, "--keys", file)
        assert (done.returncode, done.stdout, cause in done.stderr) == (125, "", True), done.stderr
    assert file.read_text() == text


def test_revoking_a_key_ends_its_work_and_no_other(tmp_path):
    with Service(tmp_path) as service, ThreadPoolExecutor() as pool:
        kept_key = service.add_key("acme")
        with service.session() as revoked, service.session(kept_key) as kept:
            revoked.call("sandbox.detach", sandbox=revoked.call("sandbox.open")["sandbox"])
            box = kept.call("sandbox.open")
            running = pool.submit(service.run, "sleep 200", timeout_ms=200_000)
            until(lambda: service.gauge("runs_running") == 3)

            service.manage_keys("revoke", service.key)
            assert service.run("true").status == 401
            assert running.result().json["status"] == "cancelled"
            with pytest.raises(ConnectionClosed, match="revoked"):
                revoked.answer(None)
            until(lambda: service.gauge("runs_running", kept_key) == 1)
            assert [each["id"] for each in kept.call("sandbox.list")["sandboxes"]] == [box["id"]]


def test_a_broken_file_lets_nobody_in_and_ends_nothing(tmp_path):
    with Service(tmp_path) as service, service.session() as session:
        box = session.call("sandbox.open")["sandbox"]
        text = service.keys.read_text()
        service.keys.write_text(text[:-5])
        assert (service.run("true").status, service.http("GET", "/readyz").status) == (503, 503)
        assert session.call("run", sandbox=box, script="sleep 1")["succeeded"]
        service.keys.write_text(text)
        assert service.run("true").status == 200
        assert session.call("run", sandbox=box, script="sleep 1")["succeeded"]
    assert service.log.read_text().count("no key is accepted") == 1
    assert service.log.read_text().endswith("valid again\n")


@pytest.mark.parametrize("on_terminal", [False, True])
def test_one_command_starts_it_and_shows_how_to_connect(tmp_path, on_terminal):
    reading, writing = pty.openpty() if on_terminal else os.pipe()
    command = [find_program(), "serve", "--listen", "127.0.0.1:0", "--keys", tmp_path / "keys.json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=writing) as process, open(reading) as said:
        os.close(writing)
        try:
            assert ("does not exist" in said.readline()) != on_terminal
            lines = [said.readline().strip() for _ in range(2 if on_terminal else 3)][-2:]
            assert bool(re.search("cdk_", lines[0])) == on_terminal
            script = f'cofferdam() {{ "$0" "$@"; }}\n{lines[0]}\n{lines[1]} --noproxy "*"'
            answer = subprocess.run(["bash", "-c", script, find_program()], capture_output=True, check=True).stdout
            assert json.loads(answer)["stdout"] == "hi\n"
        finally:
            process.terminate()
