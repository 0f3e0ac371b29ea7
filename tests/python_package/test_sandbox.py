import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest
from python_package.through_service import local_only
from testing.support import containers_of, docker, is_sleeping, until

import cofferdam
from cofferdam._program import find_program


@pytest.fixture
def box(runner):
    with runner.sandbox() as opened:
        yield opened


def test_files(box, tmp_path):
    data = os.urandom(5 << 20)
    box.write_file(PurePosixPath("a/é"), data, mode=0o700)
    assert box.read_file("a/é") == data
    assert box.read_file("a/é", offset=5, length=3) == data[5:8]
    box.run(r"ln -s é a/link; printf x >a/$'\377'")
    listed = [(entry.name, entry.kind, entry.target) for entry in box.list_files("a")]
    assert listed == [("link", "link", "é"), ("é", "file", None), ("\udcff", "file", None)]
    assert box.read_file("a/\udcff") == b"x"
    assert (box.stat("a/é").mode, box.stat("a/é").size) == (0o700, len(data))

    assert box.copy_out("a", tmp_path) == box.copy_in(tmp_path, "b") == []
    assert box.read_file("b/link") == (tmp_path / "é").read_bytes() == data
    box.remove("a", recursive=True)
    assert [entry.name for entry in box.list_files()] == ["b"]


def test_file_errors_are_the_built_in_ones(box):
    box.write_file("folder/file", "")
    for call, path, kind, number in [
        (box.read_file, "none", FileNotFoundError, errno.ENOENT),
        (box.read_file, "folder", IsADirectoryError, errno.EISDIR),
        (box.list_files, "folder/file", NotADirectoryError, errno.ENOTDIR),
        (box.remove, "folder", OSError, errno.ENOTEMPTY),
        (lambda path: box.write_file(path, ""), "/etc/x", PermissionError, errno.EACCES),
    ]:
        with pytest.raises(kind) as caught:
            call(path)
        assert (caught.value.errno, caught.value.filename) == (number, path)
    with pytest.raises(ValueError, match="opened as root"):
        box.read_file("/etc/shadow", user="root")


def test_files_as_another_user(runner):
    with runner.sandbox(user="root", writable_root=True) as box:
        box.write_file("/tmp/own", "", user="nobody")
        assert box.run("stat -c %U /tmp/own").stdout == "nobody\n"
        assert box.read_file("/etc/shadow").startswith(b"root:")
        # The process that reads a file is a copy of the guest, whose memory must stay closed.
        for path in ("/etc/shadow", "/proc/self/mem", "/proc/self/environ"):
            with pytest.raises(PermissionError):
                box.read_file(path, user="nobody")


def test_shells_keep_their_state(box):
    box.run("cd /tmp; x=1", shell="main")
    assert box.run("echo $PWD $x", shell="main").stdout == "/tmp 1\n"
    assert box.run("echo $x", shell="other").stdout == "\n"
    assert box.python("print(6*7)").stdout == "42\n"


def test_background_processes(box):
    process = box.spawn("echo ready; read -r line; echo $line >&2; sleep 100")
    first = process.read()
    assert first == cofferdam.OutputSlice(0, b"ready\n")
    with pytest.raises(TimeoutError):
        process.read(first.end, timeout=0.05)
    process.write("hello\n")
    assert process.read(stream="stderr").data == b"hello\n"

    del process
    until(lambda: is_sleeping(box))
    [listed] = box.processes()
    assert (listed.info.status, listed.info.stdout_bytes) == (None, 6)
    listed.cancel()
    assert (listed.wait().status, listed.read(first.end), is_sleeping(box)) == ("cancelled", None, False)

    assert (listed.wait(0).status, listed.read(timeout=0)) == ("cancelled", first)

    terminal = box.spawn("stty size; read -r; stty size", terminal=(24, 80))
    assert terminal.read().data.startswith(b"24 80")
    terminal.resize(30, 100)
    terminal.write("\n")
    assert terminal.wait().stdout.split() == ["24", "80", "30", "100"]


def test_dropping_a_handle_frees_what_it_holds(box):
    command = box.start("sleep 100")
    until(lambda: is_sleeping(box))
    del command
    until(lambda: not is_sleeping(box))

    with cofferdam.Runner() as runner:
        runner.sandbox()
        until(lambda: runner.stats()["running"] == 0)


def test_a_sandbox_that_has_ended_says_why():
    with cofferdam.Runner() as runner:
        lost = runner.sandbox()
        docker("kill", *containers_of(runner.pid))
        closed, idle = runner.sandbox(), runner.sandbox(idle_timeout=0.2)
        assert (closed.close().created, closed.close()) == ([], None)
        assert idle.wait(timeout=60).cause == "idle"
        for box, code in [(lost, "sandbox_lost"), (closed, "sandbox_closed"), (idle, "sandbox_closed")]:
            with pytest.raises(cofferdam.CofferdamError) as caught:
                box.run("true")
            assert caught.value.code == code
            box.close()


def test_snapshots(image_name):
    with cofferdam.Runner() as runner:
        with runner.sandbox(as_built=True) as box:
            box.write_file("kept", "1")
            saved = box.snapshot(image_name)
        assert runner.run("cat kept", image=image_name, as_built=True).stdout == "1"
    with cofferdam.Runner() as runner:
        assert runner.remove_snapshots(name=image_name, include_named=True) == [saved]


def test_approving_a_file_operation(policy_file, tmp_path):
    with cofferdam.Runner(policy=policy_file, approvals=tmp_path / "approvals") as runner, runner.sandbox() as box:
        box.write_file("a", "")
        with pytest.raises(PermissionError, match="ask first") as caught:
            box.remove("a")
        approve = [find_program(), "policy", "approve", "--approvals", tmp_path / "approvals", caught.value.approval_id]
        box.remove("a", approval_token=subprocess.check_output(approve, text=True).strip())
        assert box.list_files() == []


def test_stored_workspaces(runner, tmp_path):
    with pytest.raises(ValueError, match="no store"):
        runner.workspaces.catalogue()
    (tmp_path / "seed").mkdir()
    (tmp_path / "seed/a").write_text("1")
    with cofferdam.Runner(store=tmp_path / "store.db") as stored:
        workspaces = stored.workspaces
        assert workspaces.import_folder("acme", tmp_path / "seed").created == ["a"]
        workspaces.snapshot("acme", "start")
        assert stored.run("cp a b", tenant="acme").sync.created == ["b"]
        box = stored.sandbox(tenant="acme")
        box.write_file("c", "3")
        assert box.sync().created == ["c"]
        box.write_file("d", "only the runner's end saves this")
    with cofferdam.Runner(store=tmp_path / "store.db") as stored:
        workspaces = stored.workspaces
        workspaces.fork("acme", "acme", new_workspace_name="copy")
        workspaces.restore("acme", "start")
        assert [entry.path for entry in workspaces.list_files("acme")] == ["a"]
        workspaces.export("acme", tmp_path / "out", workspace_name="copy")
        assert sorted(os.listdir(tmp_path / "out")) == ["a", "b", "c", "d"]
        workspaces.remove("acme", workspace_name="copy")
        assert [(tree.tenant, tree.snapshot) for tree in workspaces.catalogue()] == [("acme", None), ("acme", "start")]
        assert workspaces.collect_garbage() > 0


@local_only("a service says so in its own log")
def test_a_dropped_sandbox_that_cannot_be_saved_says_so(tmp_path, capsys):
    with cofferdam.Runner(store=tmp_path / "store.db", arguments=["--max-workspace-size", "1k"]) as runner:
        runner.sandbox(tenant="acme").write_file("large", bytes(2048))
        until(lambda: runner.stats()["running"] == 0)
    assert "closing a released sandbox" in capsys.readouterr().err


@local_only("a key has one tenant")
def test_a_fork_of_a_workspace_can_be_another_tenants(tmp_path):
    with cofferdam.Runner(store=tmp_path / "store.db") as stored:
        stored.run("echo 1 >a", tenant="acme")
        stored.workspaces.fork("acme", "copy")
        assert stored.run("cat a", tenant="copy").stdout == "1\n"


def test_a_sandbox_that_waits_for_its_turn_says_so(monkeypatch, caplog):
    monkeypatch.setattr(cofferdam._calls, "_QUIET_WAIT", 0.1)
    with ThreadPoolExecutor() as pool, cofferdam.Runner(jobs=1) as runner:
        with runner.sandbox():
            second = pool.submit(runner.sandbox)
            until(lambda: "1 runs and sandboxes hold 512 MiB" in caplog.text)
        assert second.result().run("true").succeeded
