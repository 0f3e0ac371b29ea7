import http.server
import json
import re
import runpy
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from python_package.through_service import THROUGH_SERVICE, local_only, tenant
from testing.support import SOURCE_FOLDER, until

import cofferdam


def test_the_first_example(capsys):
    runpy.run_path(SOURCE_FOLDER / "tests/python_package/contract.py")
    assert capsys.readouterr().out == "42\n"


def test_a_result_tells_what_happened(runner):
    failed = runner.run("cat; printf 'a\\377' >&2; exit 3", stdin=b"\x00\xfe")
    assert (failed.exit_code, failed.succeeded, failed.sandboxed) == (3, False, True)
    assert (failed.raw_stdout, failed.stderr, failed.raw_stderr) == (b"\x00\xfe", "a\ufffd", b"a\xff")
    late = runner.run("echo so far; sleep 100", timeout=timedelta(seconds=1))
    assert (late.status, late.limit_hit, late.stdout) == ("timed_out", "wall_time", "so far\n")
    assert 1 <= late.duration <= late.times["total"]
    assert runner.python("while True: pass", cpu_time=0.2).limit_hit == "cpu_time"
    assert runner.run("kill -USR1 $$").signal == signal.SIGUSR1
    long = runner.run("seq 100000", output_limit=16)
    assert (long.truncated, long.stdout, long.stdout_bytes) == (True, "1\n2\n3\n4\n\n100000\n", 588895)


def test_text_stays_data(runner, tmp_path):
    text = '$(id) `id` "\n\u2028\\ \U0001f600 --help'
    assert runner.run(["printf", "%s%s", text, tmp_path]).stdout == text + str(tmp_path)
    assert runner.run('printf %s "$A"', env={"A": text}, tenant=tenant(text)).stdout == text


def test_merged_output_is_in_order(runner):
    result = runner.run("for i in $(seq 500); do echo o$i; echo e$i >&2; done", merge_output=True)
    assert (result.stdout, result.stderr) == ("".join(f"o{i}\ne{i}\n" for i in range(1, 501)), "")


def test_files_go_in_and_out(runner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text("host")
    result = runner.run(
        "./tool >out; cat in >>out",
        files={"tool": "#!/bin/sh\ncat data", "data": b"\xff"},
        file_modes={"tool": 0o755},
        copy_in=[("in", ".")],
        copy_out=[("out", "copies")],
        collect=["out", "tool", "missing"],
    )
    assert result.files["out"] == (tmp_path / "copies/out").read_bytes() == b"\xffhost"
    assert result.file_modes["tool"] == 0o755
    assert [(entry.code, entry.path, entry.errno) for entry in result.warnings] == [("file_not_fetched", "missing", 2)]
    with pytest.raises(PermissionError, match="/etc/x"):
        runner.run("true", files={"/etc/x": ""})


@pytest.mark.parametrize(
    ("settings", "kind", "cause"),
    [
        ({"timeot": 1}, TypeError, "timeot"),
        ({"timeout": "5"}, ValueError, "seconds"),
        ({"timeout": float("inf")}, ValueError, "finite"),
        ({"timeout": -1}, cofferdam.InvalidRequestError, "timeout"),
        ({"memory": "lots"}, cofferdam.InvalidRequestError, "memory"),
        ({"env": {"A": 1}}, ValueError, "env 'A' must be a string"),
        ({"stdin": "\ud800"}, cofferdam.InvalidRequestError, "surrogates"),
        ({"collect": ["a"] * 300_000}, ValueError, "values"),
        ({"cwd": b"/"}, TypeError, "bytes"),
        ({"shell": "main"}, ValueError, "sandbox"),
    ],
)
def test_a_bad_argument_is_named(runner, settings, kind, cause):
    with pytest.raises(kind, match=cause):
        runner.run("true", **settings)
    assert runner.run("true").succeeded


def test_a_bad_option_fails_at_once(tmp_path):
    with pytest.raises(cofferdam.ProgramError, match="--jobs"):
        cofferdam.Runner(jobs=0)
    with pytest.raises(cofferdam.ProgramError, match="missing.json"):
        cofferdam.Runner(policy=tmp_path / "missing.json")
    with pytest.raises(ValueError, match="isolation"):
        cofferdam.Runner(isolation="dirty")
    with pytest.raises(TypeError, match="stdin"):
        cofferdam.Runner(stdin="")
    with cofferdam.Runner(arguments=["--max-line", "1k"]) as runner, pytest.raises(ValueError, match="limit of 1024"):
        runner.run("#" * 1024)


@local_only("only a local runner starts a program")
def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("COFFERDAM_PROGRAM", str(tmp_path / "none"))
    with pytest.raises(cofferdam.ProgramError, match="cannot start"):
        cofferdam.Runner()


def test_nothing_runs_without_an_engine_or_an_image(tmp_path):
    with cofferdam.Runner(docker=tmp_path / "none") as runner, pytest.raises(cofferdam.CofferdamError) as caught:
        runner.run(["touch", tmp_path / "ran"])
    assert (caught.value.code, (tmp_path / "ran").exists()) == ("engine_unavailable", False)

    # This client finds no image, as on a new machine.
    client = tmp_path / "docker"
    client.write_text('#!/bin/bash\nexec docker "${@//cofferdam-sandbox:latest/cofferdam-test:none}"\n')
    client.chmod(0o755)
    with cofferdam.Runner(docker=client) as runner:
        for call in (lambda: runner.run("true"), lambda: runner.start("true"), runner.sandbox):
            with pytest.raises(cofferdam.CofferdamError, match="'cofferdam image build'") as caught:
                call()
            assert caught.value.code == "image_missing"


def test_defaults_give_way_to_a_call():
    with cofferdam.Runner(isolation="reuse", env={"A": "1", "B": "2"}, merge_output=True, timeout=0.5) as runner:
        script = "echo $A$B >&2"
        assert runner.run(script, env={"B": "3"}, timeout=30).stdout == "13\n"
        assert runner.run(script, merge_output=False, timeout=30).stderr == "12\n"
        assert runner.run("sleep 20", timeout=None).status == "timed_out"
        with runner.sandbox(env={"A": "4"}, output_limit=2, timeout=30) as box:
            assert box.run(script).truncated
            assert box.run(script, merge_output=False, output_limit="1m").stderr == "42\n"


def test_threads_share_a_runner(runner):
    def echo(number):
        data = bytes([number]) * (number * 997)
        return runner.run("cat", stdin=data, tenant=tenant(number)).raw_stdout == data

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(echo, range(200)))


def test_streaming(runner):
    with runner.start("read -r line; echo got $line; read -r line; echo late >&2; cat") as command:
        command.write("one\n")
        assert command.read() == cofferdam.Chunk("stdout", b"got one\n")
        with pytest.raises(TimeoutError):
            command.read(timeout=0.05)
        with pytest.raises(TimeoutError):
            command.wait(timeout=timedelta(milliseconds=50))
        command.write(b"two\n")
        command.close_input()
        assert list(command) == [cofferdam.Chunk("stderr", b"late\n")]
        assert command.wait().succeeded
        with pytest.raises(BrokenPipeError):
            command.write("more")

    with runner.start("head -c 10M /dev/zero; exec sleep 100", stdin="") as command:
        command.discard_output()
        command.send_signal(signal.SIGTERM)
        assert command.wait().signal == signal.SIGTERM
    with runner.start("sleep 100") as command:
        pass
    assert command.wait().status == "cancelled"


def test_prewarming_and_statistics():
    # A service chooses its scheduler itself.
    scheduler = None if THROUGH_SERVICE else "fair-share"
    with cofferdam.Runner(isolation="clean", jobs=1, max_queued=1, scheduler=scheduler) as runner:
        assert runner.probe()["limits_memory"]
        assert runner.prewarm(1) == runner.stats()["containers"]["idle"] == 1
        runner.run("true")
        assert (runner.stats()["warm_hits"], runner.stats()["outcomes"]["exited"]) == (1, 1)
        assert re.search(r'^cofferdam_\w+{status="exited"} 1$', runner.metrics(), re.MULTILINE)
        with runner.start("sleep 100"), pytest.raises(TimeoutError) as caught:
            runner.run("true", queue_timeout=0.1)
        assert caught.value.code == "queue_timeout"
        until(lambda: runner.stats()["running"] == 0)


def test_the_policy_and_the_audit_log(policy_file, tmp_path):
    with cofferdam.Runner(policy=policy_file, audit_log=tmp_path / "audit") as runner:
        result = runner.run("sudo ls", label="mine")
        assert (result.status, result.exit_code, "no privileges" in result.stderr) == ("blocked", 126, True)
        assert runner.start("sudo ls").wait().status == "blocked"
    assert json.loads((tmp_path / "audit").read_text().splitlines()[0])["label"] == "mine"


@local_only("a client of a service cannot set the bridge")
def test_the_bridge_finds_its_server_by_name(runner):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.headers["Key"].encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        script = 'curl -s -H "Authorization: Bearer $COFFERDAM_API_TOKEN" $COFFERDAM_API_URL'
        result = runner.run(script, api_bridge=f"http://localhost:{server.server_port}", api_headers={"Key": "secret"})
    assert result.stdout == "secret"
