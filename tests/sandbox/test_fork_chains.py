"""Chains of forks and snapshots have no end, stay exact, and are freed."""

import os
import random
import subprocess

import pytest
from testing.oci import disk_use, entry, folder, tar
from testing.support import docker

import cofferdam

# Hard links are left out, because an overlay separates those of a lower layer when one of them is written.
LISTING = """cd /data; find . | sort | xargs stat -c '%N %F %a %u:%g'
    find . -type f | sort | xargs -r stat -c '%n %s %y'
    find . -type f | sort | xargs -r md5sum"""
CHANGES = [
    "mkdir -p {0}",
    "mkdir -p {0}; echo {2} >{0}/a",
    "echo {2} >>{0}",
    "rm -rf {0}",
    "rm -rf {0}; mkdir {0}",
    "rm -rf {0}; echo {2} >{0}",
    "rm -rf {0}; ln -s /{2} {0}",
    "mv {0} {1}",
    "chmod {3:o} {0}",
    "chown -h {2} {0}",
]


def random_changes(numbers):
    def path():
        return "/".join(numbers.choices("abc", k=numbers.randint(1, 3)))

    def change():
        return numbers.choice(CHANGES).format(path(), path(), numbers.randrange(9999), numbers.randrange(0o7777))

    return "; ".join(["cd /data", *(change() for _ in range(numbers.randrange(8)))])


def docker_images_of(runner):
    """Returns how many of Docker's images this runner has saved for forks."""
    ids = docker("images", "--all", "--quiet", "--filter=label=cofferdam.snapshot=").split()
    command = ["docker", "image", "inspect", '--format={{index .Config.Labels "cofferdam.owner"}}', *ids]
    return subprocess.run(command, capture_output=True, text=True).stdout.count(f":{runner.pid}:")


@pytest.mark.parametrize(("tiny_runner", "length"), [("oci", 200), ("docker-api", 140)], indirect=["tiny_runner"])
def test_each_fork_of_a_long_chain_has_its_parents_files(tiny_runner, length, store):
    numbers = random.Random(length)
    box = tiny_runner.sandbox(as_built=True)
    box.run("mkdir /data /steps")
    for step in range(length):
        script = f"touch /steps/{step}; " + (random_changes(numbers) if length == 200 else ":")
        expected = box.run(f"{script}; {LISTING}").stdout
        with box:
            box = box.fork()
        assert box.run(LISTING).stdout == expected, script
    assert box.run("ls /steps | wc -l").stdout == f"{length}\n"
    assert 0 < len(store.names_in("layers")[2:]) + docker_images_of(tiny_runner) < 30
    box.close()
    assert len(store.names_in("layers")) <= 2
    assert docker_images_of(tiny_runner) == 0


@pytest.mark.parametrize("tiny_runner", ["oci"], indirect=True)
def test_each_of_many_forks_of_one_sandbox_has_its_files_of_that_moment(tiny_runner):
    numbers = random.Random(3)
    with tiny_runner.sandbox(as_built=True) as first:
        first.run("mkdir /data; " + "; ".join(random_changes(numbers) for _ in range(10)))
        box = first.fork()
    with box:
        for _ in range(150):
            script = random_changes(numbers)
            expected = box.run(f"{script}; {LISTING}").stdout
            with box.fork() as branch:
                assert branch.run(LISTING).stdout == expected, script


def test_a_fork_can_rename_its_parents_folders(store):
    store.add(tar(folder("data"), entry("data/big", os.urandom(20 << 20))))
    with store.runner() as runner, runner.sandbox(as_built=True) as first:
        first.run("cd /data; mkdir -p a/b; echo 1 >a/b/c; ln a/b/c a/hard; echo 2 >a/gone; mv big a")
        with first.fork() as box:
            # Where a rename fails, mv makes a copy, which has other inodes.
            moved = box.run("cd /data; ls -i a/big; mv a b; ls -i b/big")
            assert moved.stdout.split()[0] == moved.stdout.split()[2]
            for change in ["echo 3 >b/new", "rm b/gone b/new", "mv b/b c", "echo 4 >>c/c", "mv c b/b"]:
                expected = box.run(f"cd /data; {change}; {LISTING}").stdout
                with box.fork() as branch:
                    assert branch.run(LISTING).stdout == expected, change
                    assert disk_use(store.path / "layers") < 70 << 20


@pytest.mark.parametrize("tiny_runner", ["oci"], indirect=True)
def test_a_chain_of_snapshots_has_no_end_and_is_freed(tiny_runner, image_name, store):
    image = image_name
    for step in range(130):
        with tiny_runner.sandbox(image=image, as_built=True) as box:
            box.run(f"echo {step} >>/steps")
            box.snapshot(image := "chain")
    assert tiny_runner.run("wc -l </steps", image="chain").stdout == "130\n"
    assert len(tiny_runner.remove_snapshots()) == 129
    assert len(store.names_in("layers")) <= 2 + 12


def test_a_fork_takes_the_disk_of_its_changes(store):
    store.add(tar(folder("data"), entry("data/base", os.urandom(5 << 20))))
    with store.runner() as runner, runner.sandbox(as_built=True) as box:
        box.run("cd /data; head -c 8388608 /dev/urandom >big; for i in $(seq 500); do echo $i >$i; done; sleep 0.1")
        box.fork().close()
        before = disk_use(store.path)
        box.run("echo changed >/data/1")
        with box.fork() as branch:
            assert branch.run("cat /data/1; wc -c </data/big").stdout == f"changed\n{8 << 20}\n"
            assert disk_use(store.path) - before < 1 << 20


def test_a_sandbox_does_not_pile_up_what_closed_forks_had(store):
    store.add()
    with store.runner() as runner, runner.sandbox(as_built=True) as box:
        for _ in range(11):
            box.run("yes | head -c 20000000 >/big; for i in $(seq 50); do truncate -s 200000 /holes$RANDOM; done")
            box.fork().close()
            assert disk_use(store.path / "layers") < 64 << 20


def test_a_heavy_layer_on_top_of_many_is_not_copied_for_each_fork(store):
    store.add()
    with store.runner() as runner, runner.sandbox(as_built=True) as box:
        for step, size in enumerate([1] * 10 + [40_000_000, 8_000_000, 1]):
            box.run(f"yes | head -c {size} >/{step}; sleep 0.05")
            box.fork().close()
        before = disk_use(store.path / "layers")
        for step in range(15):
            with box.fork():
                box.run(f"touch /light{step}")
                with box.fork():
                    assert disk_use(store.path / "layers") - before < 1 << 20


@pytest.mark.parametrize("tiny_runner", ["oci", "docker-api"], indirect=True)
def test_a_fork_that_does_not_open_is_freed(tiny_runner, store, workspace):
    (workspace / "big").write_bytes(b"x" * (40 << 20))
    with tiny_runner.sandbox(writable_root=True, workspace=workspace, memory="32m") as box:
        with pytest.raises(cofferdam.CofferdamError, match="memory limit"):
            box.fork()
        assert docker_images_of(tiny_runner) == 0
        assert [name for name in store.names_in("work") if name.startswith("fork")] == []
