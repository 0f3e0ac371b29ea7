"""What forks and snapshots keep of a sandbox's files."""

import os
import subprocess

import pytest
from testing.support import containers_of, program

import cofferdam

ENGINES = ["oci", "docker-api", "docker-cli"]
MAKE_FILES = r"""mkdir -p deep/er empty; echo text >deep/er/file; ln deep/er/file hard; ln -s /nowhere link; mkfifo pipe
    printf x >'odd
 name'; printf y >$'\xff'; truncate -s 1G sparse; echo end >>sparse; echo run >tool; chmod 751 tool
    touch -d '2001-02-03 04:05:06' deep/er/file; mkdir closed; echo in >closed/file; chmod 500 closed
    : >mute; chmod 0 mute"""
LISTING = """stat -c '%N %F %a %u %s %h %Y' deep/er/file hard link pipe odd* sparse tool mute closed/file | cat -v
    stat -c '%n %a' empty closed; cat hard closed/file ?; tail -c 4 sparse"""


@pytest.mark.parametrize("tiny_runner", ENGINES, indirect=True)
@pytest.mark.parametrize("settings", [{}, {"writable_root": True, "user": "root"}], ids=["default", "root"])
def test_a_fork_has_every_kind_of_file_in_every_folder(tiny_runner, settings):
    folders = ["/home/agent", "/home/agent/.cache", "/home/agent/workspace", "/tmp", "/var/tmp", "/dev/shm"]
    with tiny_runner.sandbox(**settings) as box:
        expected = [box.run(f"set -e; {MAKE_FILES}; {LISTING}", cwd=folder) for folder in folders]
        assert all(done.succeeded for done in expected), expected
        with box.fork() as branch:
            assert [branch.run(LISTING, cwd=folder).stdout for folder in folders] == [done.stdout for done in expected]
    tiny_runner.close()
    assert containers_of(tiny_runner.pid) == []


@pytest.mark.parametrize("tiny_runner", ENGINES, indirect=True)
@pytest.mark.parametrize("user", ["root", "1000"])
def test_a_snapshot_has_the_home_folder_and_no_other_in_memory(tiny_runner, image_name, user):
    saved = image_name + "-saved"
    settings = {"writable_root": True, "user": user}
    try:
        with tiny_runner.sandbox(**settings) as box:
            expected = box.run(f"touch /tmp/a a ~/.cache/a; cd; {MAKE_FILES}; {LISTING}").stdout
            box.snapshot(saved)
        with tiny_runner.sandbox(image=saved, **settings) as box:
            assert box.run(f"cd; {LISTING}").stdout == expected
            assert box.run("find /tmp . ~/.cache -type f").stdout == "/home/agent/.cache/a\n"
            for isolation in ["fresh", "reuse", "reuse", "clean", "clean"]:
                done = tiny_runner.run("cat ~/tool; echo changed >~/tool", image=saved, isolation=isolation, tenant="a")
                assert (done.stdout, done.stderr) == ("run\n", "")
            box.run("chmod 700 ~/closed; rm -rf ~/* ~/.cache/a")
            box.snapshot(saved)
        assert tiny_runner.run("find ~ -type f", image=saved).stdout == ""
    finally:
        tiny_runner.close()
        program("gc", "--snapshots", "--name", saved)


@pytest.mark.parametrize("tiny_runner", ["oci"], indirect=True)
def test_a_snapshots_home_folder_is_not_unpacked_into_the_hosts_folders(tiny_runner, workspace):
    with tiny_runner.sandbox(writable_root=True, workspace_mount="/work") as box:
        assert box.run("cd; mkdir -p workspace data; echo saved | tee workspace/file data/file own").succeeded
        box.snapshot("saved")
    (workspace / "file").write_text("host\n")
    os.chown(workspace / "file", workspace.stat().st_uid, -1)
    for settings in [{}, {"read_only": True}, {"isolation": "clean"}]:
        done = tiny_runner.run("cat file ~/data/file ~/own", image="saved", workspace=workspace, **settings)
        assert done.stdout == "host\nsaved\nsaved\n"
    assert (workspace / "file").read_text() == "host\n"


@pytest.mark.parametrize("tiny_runner", ENGINES[:2], indirect=True)
def test_a_fork_has_the_names_that_root_has_added_and_its_own(tiny_runner):
    with tiny_runner.sandbox(as_built=True) as box:
        box.run("echo 127.0.0.9 database >>/etc/hosts; echo search example.invalid >/etc/resolv.conf")
        with box.fork() as branch, branch.fork() as twig:
            done = twig.run("grep database /etc/hosts; grep -c $(hostname) /etc/hosts; cat /etc/resolv.conf")
            assert done.stdout == "127.0.0.9 database\n1\nsearch example.invalid\n"


@pytest.mark.parametrize("tiny_runner", ["docker-api"], indirect=True)
def test_a_fork_has_a_volume_in_which_its_user_may_change_only_some_files(tiny_runner, image_name):
    recipe = f"FROM {image_name}\nRUN mkdir -p /data/own; echo root | tee /data/fixed /data/own/old; chown 7 /data/own"
    command = ["docker", "build", "--network=none", "-qt", image_name, "-"]
    subprocess.run(command, input=recipe + "\nVOLUME /data\nUSER 7", text=True, check=True)
    with tiny_runner.sandbox(as_built=True) as box:
        assert box.run("rm -f /data/own/old; echo user >/data/own/new").succeeded
        with box.fork() as branch:
            assert branch.run("cat /data/fixed /data/own/*").stdout == "root\nuser\n"


@pytest.fixture
def runner():
    with cofferdam.Runner(engine="oci", timeout=100) as shared:
        yield shared


def test_a_package_in_the_home_folder_is_in_forks_and_in_warm_runs_of_a_snapshot(runner, image_name):
    install = "folder=$(python3 -m site --user-site); mkdir -p $folder; echo 'answer = 42' >$folder/installed.py"
    use = "import installed; print(installed.answer)"
    try:
        with runner.sandbox(writable_root=True) as box:
            assert box.run(install).succeeded
            box.snapshot(image_name)
            with box.fork() as branch:
                assert branch.python(use).stdout == "42\n"
        for isolation in ["fresh", "reuse", "reuse", "clean", "clean"]:
            done = runner.python(use, image=image_name, isolation=isolation, tenant="a")
            assert done.stdout == "42\n", done.stderr
        done = runner.python(use, image=image_name, isolation="clean", preload=["installed"])
        assert done.stdout == "42\n", done
    finally:
        runner.remove_image(image_name)


def test_a_fork_at_the_pids_limit_fails_and_its_parent_goes_on(runner):
    filler = """import os
try:
    while os.fork():
        pass
except BlockingIOError:
    print("full", flush=True)
os.read(os.open("/tmp/never", os.O_RDWR), 1)"""
    with runner.sandbox(pids=16) as box:
        box.write_file("/tmp/filler.py", filler)
        box.run("mkfifo /tmp/never /tmp/state; python3 /tmp/filler.py >/tmp/state & read </tmp/state", shell="main")
        with pytest.raises(cofferdam.CofferdamError) as raised:
            box.fork()
        assert raised.value.code == "fork_failed"
        assert box.run("echo alive", shell="main").stdout == "alive\n"


def test_a_fork_has_what_a_process_wrote_through_a_mapping_since_the_last_fork(runner):
    writer = """import mmap, sys
with open("/mapped", "w+b") as file:
    file.truncate(1)
    page = mmap.mmap(file.fileno(), 1)
for line in sys.stdin:
    page[0] = ord(line[0])
    print(flush=True)"""
    with runner.sandbox(user="root", writable_root=True) as box:
        box.write_file("/tmp/writer.py", writer)
        box.run("mkfifo /tmp/in /tmp/out; python3 /tmp/writer.py <>/tmp/in 1<>/tmp/out 2>/dev/null &")
        for letter in "abc":
            assert box.run(f"echo {letter} >/tmp/in; read </tmp/out; sleep 0.05").succeeded
            with box.fork() as branch:
                assert branch.run("cat /mapped").stdout == letter
