"""What is left of the oci engine's containers when their owner dies."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from testing.support import until

import cofferdam


def traces_of(store, names):
    """Returns the processes, mounts and cgroups of the store's containers that have these names."""
    patterns = [f"--regexp={text}" for text in [*names, f"{store.path}/"]]
    files = [path for name in ["cgroup", "cmdline", "mountinfo"] for path in Path("/proc").glob(f"[0-9]*/{name}")]
    found = subprocess.run(["grep", "-lsF", *patterns, *files], stdout=subprocess.PIPE, text=True).stdout.split()
    cgroups = [path for name in names for path in Path("/sys/fs/cgroup").glob(f"*/{name}")]
    return found + cgroups


@pytest.fixture
def host(store):
    """A program that has an idle container, two busy ones and a sandbox."""
    store.add()
    command = [os.environ["COFFERDAM_PROGRAM"], "batch", "--image=tiny", "--trust-requests", "--jobs=4", *store.options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        lines = [
            {"script": "trap '' TERM HUP; setsid sleep 600 & touch /up; sleep 600", "as_built": True},
            {"script": "touch /up; yes", "as_built": True},
            {"script": "sleep 600 >/dev/null 2>&1 & touch /up", "as_built": True, "sandbox": "a"},
            {"script": "true", "isolation": "reuse", "tenant": "a"},
        ]
        process.stdin.write(b"".join(json.dumps(line).encode() + b"\n" for line in lines))
        process.stdin.flush()
        assert process.stdout.readline() and process.stdout.readline()
        until(lambda: len(list(store.path.glob("work/*/upper/up"))) == 3)
        yield process
        process.kill()


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_host_leaves_nothing(store, host, kill):
    names = store.names_in("work")
    assert len(traces_of(store, names)) > 3 * 4
    assert str(store.path) not in Path("/proc/self/mountinfo").read_text()
    kill(host.pid, signal.SIGKILL)
    until(lambda: not traces_of(store, store.names_in("work") + names))
    store.program("gc")
    assert store.names_in("work") == []


def test_the_sweep_clears_up_after_helpers_that_were_killed_too(store, host):
    names = store.names_in("work")
    helpers = subprocess.run(["pgrep", "-P", str(host.pid)], stdout=subprocess.PIPE, check=True).stdout.split()
    host.send_signal(signal.SIGSTOP)
    for pid in [*map(int, helpers), host.pid]:
        os.kill(pid, signal.SIGKILL)
    host.wait()
    assert set(store.names_in("work")) >= set(names)
    until(lambda: store.stdout("echo swept") and store.names_in("work") == [])
    until(lambda: not traces_of(store, names))


def test_the_sweep_spares_a_living_host(store, host):
    names = store.names_in("work")
    assert "removed 0" in store.program("gc").stdout
    assert set(store.names_in("work")) >= set(names)


def test_a_kill_at_any_moment_of_a_start_leaves_nothing(store):
    store.add()
    command = [os.environ["COFFERDAM_PROGRAM"], "run", "--image=tiny", "-c", "sleep 600", *store.options]
    names = set()
    for milliseconds in range(2, 60, 2):
        subprocess.run(
            ["timeout", "--foreground", "-sKILL", str(milliseconds / 1000), *command], stdin=subprocess.DEVNULL
        )
        names.update(store.names_in("work"))
    until(lambda: not traces_of(store, names))
    store.program("gc")
    assert store.names_in("work") == []


def test_the_forks_of_a_killed_host_are_freed(store):
    store.add()
    with pytest.raises(cofferdam.ProgramError), store.runner() as runner:
        box = runner.sandbox(as_built=True)
        box.run("touch /changed")
        branch = box.fork()
        assert branch.run("ls /changed").succeeded and len(store.names_in("layers")) == 2
        os.kill(runner.pid, signal.SIGKILL)
    until(lambda: store.program("gc") and store.names_in("work") == [])
    assert len(store.names_in("layers")) == 1
