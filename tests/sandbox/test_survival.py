"""A sandbox and its images last for as long as their owner needs them."""

import subprocess
import time

import pytest
from testing.support import batch, docker, docker_wrapper, program, until

import cofferdam


def test_a_sandbox_is_not_idle_while_a_process_works(runner):
    with runner.sandbox(idle_timeout=1) as box:
        box.spawn("while ((SECONDS < 4)); do :; done; echo finished >result")
        time.sleep(3)
        assert box.run("until [[ -s result ]]; do sleep .1; done; cat result").stdout == "finished\n"


def test_a_sandbox_whose_processes_only_wait_is_idle(runner):
    with runner.sandbox(idle_timeout=1) as box:
        box.spawn("sleep 600")
        until(lambda: runner.stats()["running"] == 0)
        with pytest.raises(cofferdam.CofferdamError, match="idle limit"):
            box.run("true")


@pytest.mark.parametrize("replace", ["rm -r $d", "mv $d $d.old"])
def test_commands_start_in_a_working_directory_that_was_made_anew(runner, replace):
    with runner.sandbox(as_built=True) as box:
        assert box.run(f"d=$PWD; cd /; {replace} && mkdir $d && touch $d/clone").succeeded
        box.write_file("written", "")
        assert box.run("ls").stdout == "clone\nwritten\n"
        assert box.python("import os; print(sorted(os.listdir()))").stdout == "['clone', 'written']\n"


def test_a_timeout_during_a_long_snapshot_spares_the_sandbox(tmp_path, image_name):
    slow_commit = '*" commit "*) name=${*: -2:1}; docker pause $name >&2; sleep 5; docker unpause $name >&2 ;;'
    with cofferdam.Runner(docker=docker_wrapper(tmp_path, slow_commit)) as runner:
        with runner.sandbox(writable_root=True) as box:
            box.write_file("work", "kept")
            process = box.spawn("sleep 600", timeout=1)
            box.snapshot(image_name)
            assert process.wait().status == "timed_out"
            assert box.read_file("work") == b"kept"


def test_only_gc_with_snapshots_removes_one_that_has_lost_its_name(runner, image_name):
    with runner.sandbox(writable_root=True) as box:
        first = box.snapshot(image_name)
        box.run("touch /tmp/changed")
        box.snapshot(image_name)
    assert program("gc").returncode == 0
    assert runner.run("true", image=first, isolation="fresh").succeeded
    assert program("gc", "--snapshots", "--name", image_name).returncode == 0
    assert subprocess.run(["docker", "image", "inspect", first], capture_output=True).returncode != 0


@pytest.mark.parametrize("engine", ["docker-cli", "docker-api"])
def test_a_rebuilt_image_is_used(image_name, engine):
    def build(version):
        recipe = f"FROM cofferdam-sandbox:latest\nENV VERSION={version}\n"
        subprocess.run(["docker", "build", "-qt", image_name, "-"], input=recipe, text=True, check=True)
        return docker("image", "inspect", "--format={{.Id}}", image_name).strip()

    old = build("old")
    with cofferdam.Runner(engine=engine, isolation="clean", image=image_name) as runner:
        assert runner.run("echo $VERSION").stdout == "old\n"
        build("new")
        until(lambda: runner.run("echo $VERSION").stdout == "new\n")
    subprocess.run(["docker", "rmi", old], capture_output=True)


def test_a_line_waits_for_an_earlier_snapshot_of_its_image(image_name):
    lines = [
        {"sandbox": "s", "writable_root": True, "user": "root", "script": "sleep 1; echo new >/mark"},
        {"sandbox": "s", "snapshot": image_name},
        {"image": image_name, "script": "cat /mark"},
    ]
    assert batch(lines, "--trust-requests")[2]["stdout"] == "new\n"
