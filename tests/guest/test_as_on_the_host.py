"""Programs behave in a container as they do outside, and results say what happened."""

import hashlib
import os
import signal

import pytest
from testing.support import program, warning_codes

import cofferdam

MODES = [{"isolation": "fresh"}, {"isolation": "clean"}, {"isolation": "reuse", "tenant": "t"}]
PADDING = "# a line that makes the script larger than one argument may be\n" * 3000
DESCRIBE_INPUT = """import hashlib, os, stat, sys
status = os.fstat(0)
print(stat.S_ISREG(status.st_mode) and status.st_size, hashlib.file_digest(sys.stdin.buffer, "md5").hexdigest())"""


@pytest.mark.parametrize("mode", MODES)
def test_only_a_models_tools_print_unbuffered(runner, mode):
    source = "import sys; print(sys.stdout.write_through)"
    assert runner.python(source, **mode).stdout == "False\n"
    assert runner.run(["python3", "-c", source], **mode).stdout == "False\n"
    assert runner.python(source, tool="bash_execute", **mode).stdout == "True\n"


def test_a_sandbox_keeps_what_was_printed_before_a_timeout(runner):
    with runner.sandbox() as box:
        result = box.python("import time; print('so far'); time.sleep(600)", timeout=3)
    assert (result.status, result.stdout) == ("timed_out", "so far\n")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "is_file"), [(1, True), (3 << 20, True), (100 << 20, False)])
def test_whole_input_is_a_file_if_it_fits_the_memory_limit(runner, mode, size, is_file):
    data = os.urandom(size)
    result = runner.python(DESCRIBE_INPUT, stdin=data, memory="64m", **mode)
    assert result.stdout == f"{is_file and size} {hashlib.md5(data).hexdigest()}\n"


def test_a_redirected_file_stays_a_file(tmp_path):
    (tmp_path / "input").write_text("20 22\n")
    with (tmp_path / "input").open() as file:
        assert program("run", "--", "stat", "-Lc", "%F %s", "/dev/stdin", stdin=file).stdout == "regular file 6\n"


@pytest.mark.parametrize("mode", MODES)
def test_a_script_without_an_interpreter_line_runs_in_sh(runner, mode):
    result = runner.run(["./s", "a b"], files={"s": 'echo "$1"'}, file_modes={"s": 0o755}, **mode)
    assert result.stdout == "a b\n"


@pytest.mark.parametrize("last_line", ["kill -SEGV $$", "python3 -c 'import os; os.abort()'", "exit 139"])
def test_a_large_script_ends_as_a_small_one(runner, last_line):
    small, large = (runner.run(start + last_line) for start in ("", PADDING))
    assert (large.status, large.signal, large.exit_code) == (small.status, small.signal, small.exit_code)
    assert small.signal in (signal.SIGSEGV, signal.SIGABRT) or small.exit_code == 139


@pytest.mark.parametrize(
    ("start", "end"),
    [("exec 3>&1 >/dev/null\n", "echo out >&3"), ("", ": word\necho $_"), ("", "false | true\necho ${PIPESTATUS[@]}")],
)
def test_the_last_line_of_a_large_script_sees_what_came_before(runner, start, end):
    assert runner.run(start + PADDING + end).stdout == runner.run(start + end).stdout != ""


@pytest.mark.parametrize("mode", MODES)
def test_a_32_bit_program_runs(runner, mode):
    source = ".globl _start\n_start:\nxor %eax, %eax\ninc %eax\nmov $23, %ebx\nint $128\n"
    script = "as --32 -o p.o p.s && ld -melf_i386 -o p p.o && exec ./p"
    assert runner.run(script, files={"p.s": source}, image="cofferdam-judge:latest", **mode).exit_code == 23


@pytest.mark.parametrize("mode", [*MODES, {"as_built": True, "isolation": "fresh"}])
def test_core_files_are_off_but_may_be_asked_for(runner, mode):
    assert runner.run("ulimit -c && ulimit -c unlimited && echo raised", **mode).stdout.endswith("\nraised\n")
    assert runner.run("bash -c 'kill -SEGV $$'; compgen -G 'core*'", **mode).stdout == ""


def test_root_may_write_audit_records(runner):
    capabilities = runner.run("awk '/CapEff/ {print $2}' /proc/self/status", user="root", isolation="fresh").stdout
    assert int(capabilities, 16) >> 29 & 1


def test_the_unspecified_address_does_not_go_to_the_proxy(runner):
    source = """import http.server, subprocess, threading
server = http.server.HTTPServer(("", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(["curl", "-s", f"http://0.0.0.0:{server.server_port}/page"])"""
    assert runner.python(source, files={"page": "local"}, allow_host=["127.0.0.1:1"]).stdout == "local"


def test_a_file_that_cannot_be_replaced_is_written_in_place(runner):
    with runner.sandbox(as_built=True, user="root") as box:
        box.write_file("/etc/hosts", "127.0.0.7 queue\n")
        box.run("cd /tmp; echo old >a; ln a b; mkdir closed; echo old >closed/f; chown 1000 closed/f")
        box.write_file("/tmp/a", "new")
        box.write_file("/tmp/closed/f", "mine", user=1000)
        assert box.run("getent hosts queue | cut -c-9; cat /tmp/b /tmp/closed/f").stdout == "127.0.0.7\nnewmine"
    attached = {"/etc/hosts": "only this"}
    assert runner.run("cat /etc/hosts", files=attached, as_built=True, user="root", **MODES[0]).stdout == "only this"


@pytest.mark.parametrize("mode", MODES)
def test_a_full_scratch_folder_names_its_setting(runner, mode):
    result = runner.run("head -c 9M /dev/zero >/tmp/f", scratch_size="4m", **mode)
    assert warning_codes(result) == ["scratch_full"]
    assert "scratch_size" in result.warnings[0].text


def test_socket_buffers_count_as_memory(runner):
    source = """import socket, time
listener, pairs, sent = socket.create_server(("127.0.0.1", 0)), [], 0
for _ in range(300):
    sender = socket.create_connection(listener.getsockname(), timeout=5)
    pairs.append((sender, listener.accept()))
    sender.setblocking(False)
    try:
        while sent < 160 << 20:
            sent += sender.send(b"x" * 50000)
    except BlockingIOError:
        pass
time.sleep(0.3)
print(sent >> 20)"""
    result = runner.python(source, memory="32m")
    # On cgroup v2 the kernel stops taking data.
    assert result.status == "out_of_memory" or int(result.stdout) < 64


def test_a_run_past_its_output_limit_has_not_succeeded_and_says_whether_it_was_killed(runner):
    for _ in range(20):
        result = runner.run("printf %3000s", output_limit=100, stop_at_output_limit=True)
        assert (result.succeeded, result.limit_hit) == (False, "output")
        said_killed = any("killed" in warning.text for warning in result.warnings)
        assert said_killed == (result.status != "exited")


def test_a_run_whose_copy_is_lost_has_not_succeeded(runner, tmp_path):
    (tmp_path / "file").touch()
    result = runner.run("echo work >f", copy_out=[("f", tmp_path / "file" / "below")])
    assert (result.exit_code, result.succeeded) == (0, False)
    assert runner.run("true", collect=["optional"]).succeeded


def test_a_source_that_python_rejects_gives_its_error(runner):
    for source in ("x = 1\0", "x = '\ud800'"):
        result = runner.python(source)
        assert result.exit_code == 1
        assert "Error" in result.stderr
    with pytest.raises(cofferdam.InvalidRequestError):
        runner.python("#" * (200 << 20))
