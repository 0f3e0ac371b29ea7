"""The oci engine's store shares layers, frees them, and outlasts rivals and kills."""

import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from testing.oci import BUSYBOX, Store, docker_archive, entry, tar
from testing.support import AS_ROOT, docker

import cofferdam


def version(text):
    return tar(entry("version", text.encode()))


def test_images_share_layers_which_go_with_the_last_of_them(store):
    store.add(version("one"), name="first:latest")
    assert "layer 1 of 2 is in the store" in store.add(version("two"), name="second:latest").stderr
    assert len(store.names_in("layers")) == 3
    store.add(version("three"), name="first:latest")
    assert len(store.names_in("layers")) == 3
    store.program("image", "remove", "second")
    assert store.stdout("cat /version", image="first") == "three"
    store.program("image", "remove", "first")
    assert store.is_empty()
    assert "no image named" in store.program("image", "remove", "first").stderr


def test_a_sandbox_keeps_its_image_and_later_runs_get_the_new_one(store):
    store.add(version("one"))
    with store.runner(isolation="clean") as runner:
        with runner.sandbox() as box:
            assert runner.run("cat /version").stdout == "one"
            store.add(version("two"))
            assert runner.run("cat /version").stdout == "two"
            runner.remove_image("tiny")
            assert box.run("cat /version").stdout == "one"
        with pytest.raises(cofferdam.CofferdamError, match="image import"):
            runner.run("true")
    assert store.is_empty()


def test_an_image_comes_from_docker_once(store, image_name):
    subprocess.run(["docker", "load"], input=docker_archive(BUSYBOX, version("1"), name=image_name), check=True)
    with store.runner(image=image_name) as runner:
        assert runner.import_image(image_name) + "\n" == docker("image", "inspect", "--format={{.Id}}", image_name)
        assert runner.run("cat /version").stdout == "1"
    assert "up to date" in store.program("image", "import", image_name).stderr
    assert "was not imported" in store.program("image", "import", "cofferdam-test:absent").stderr


def test_an_image_comes_from_docker_by_its_id(store, image_name):
    subprocess.run(["docker", "load"], input=docker_archive(BUSYBOX, version("1"), name=image_name), check=True)
    whole = docker("image", "inspect", "--format={{.Id}}", image_name).strip()
    for name in [whole[7:19], whole]:
        with store.runner(image=name) as runner:
            assert runner.import_image(name) == whole
            assert runner.run("cat /version").stdout == "1"


def test_a_store_has_a_version_and_is_private(store, tmp_path):
    store.add()
    assert store.path.stat().st_mode & 0o777 == 0o700
    marker = store.path / "format"
    assert marker.read_text().startswith("cofferdam image store 1\n")
    marker.write_text("cofferdam image store 2\n")
    assert "a format that this version does not know" in store.program("run", "-c", "true").stderr
    assert "is no store, and is not empty" in Store(tmp_path).program("run", "-c", "true").stderr


def test_a_store_cannot_be_given_to_a_command(store, tmp_path):
    store.add()
    assert "the image store" in store.program("run", "--image=tiny", "--workspace", tmp_path, "-c", "true").stderr


def test_doctor_checks_the_engine(store):
    assert "image import" in store.program("doctor").stdout
    done = subprocess.run([os.environ["COFFERDAM_PROGRAM"], "doctor", "--engine=oci"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "crun" in done.stdout


def test_several_processes_import_run_remove_and_sweep_at_once(store, tmp_path):
    def work(name):
        archive = tmp_path / name
        for turn in range(8):
            archive.write_bytes(docker_archive(BUSYBOX, version(str(turn)), name=name))
            assert store.program("image", "import", "--archive", archive).returncode == 0
            assert store.program("gc").returncode == 0
            assert store.stdout("cat /version", image=name) == str(turn)
            assert turn % 2 == 0 or store.program("image", "remove", name).returncode == 0

    with ThreadPoolExecutor() as threads:
        list(threads.map(work, "abcd"))
    assert store.is_empty()


STEPS = ["mkdir,mkdirat", "link,linkat", "rename,renameat,renameat2", "unlink,unlinkat", "flock", "write"]


def kills(store, calls, *arguments, **options):
    """Runs the program again and again, and kills it or its helper at the first of `calls`, the second, and so on."""
    calls = "?" + calls.replace(",", ",?")
    for count in itertools.count(1):
        strace = ["strace", "-f", "-q", f"--trace={calls}", f"--inject={calls}:signal=KILL:when={count}"]
        command = [*strace, os.environ["COFFERDAM_PROGRAM"], *arguments, *store.options]
        if "killed by SIGKILL" not in subprocess.run(command, capture_output=True, text=True, **options).stderr:
            assert count > 1
            return
        yield


@pytest.mark.parametrize("calls", STEPS)
def test_a_kill_during_an_import_leaves_the_old_image_or_the_new(store, tmp_path, calls):
    archive = tmp_path / "new"
    archive.write_bytes(docker_archive(BUSYBOX, version("new")))
    store.add(version("old"))
    for _ in kills(store, calls, "image", "import", "--archive", archive):
        assert store.stdout("cat /version") in ["old", "new"]
        store.program("gc")
        assert [len(store.names_in(each)) for each in ["images", "layers", "work"]] == [1, 2, 0]
        store.add(version("old"))
    assert store.stdout("cat /version") == "new"


@pytest.mark.parametrize("calls", [STEPS[0], STEPS[2], "fsync", "write"])
def test_a_kill_while_the_store_is_made_leaves_one_that_opens(store, calls):
    for _ in kills(store, calls, "gc"):
        store.add(version("one"))
        assert store.stdout("cat /version") == "one"
        subprocess.run(["rm", "-r", store.path], check=True)


@pytest.mark.parametrize("calls", STEPS[:-1])
def test_a_kill_during_a_snapshot_leaves_the_old_one_or_the_new(store, calls):
    def lines(text):
        change = f'{{"sandbox": "a", "as_built": true, "script": "printf {text} >/version"}}'
        return change + '\n{"sandbox": "a", "snapshot": "saved"}\n'

    store.add()
    batch = ["batch", "--image=tiny", "--trust-requests"]
    store.program(*batch, input=lines("old"))
    for _ in itertools.islice(kills(store, calls, *batch, input=lines("new")), 25):
        assert store.stdout("cat /version", image="saved") in ["old", "new"]
    store.program("gc", "--snapshots")
    store.program("image", "remove", "tiny")
    assert store.is_empty()


def test_a_full_disk_refuses_the_image_and_keeps_the_others(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run([*AS_ROOT, "mount", "-t", "tmpfs", "-o", "size=64m,mode=777", "small", disk], check=True)
    try:
        store = Store(disk / "store")
        store.add(version("one"))
        (tmp_path / "big").write_bytes(docker_archive(BUSYBOX, tar(entry("big", b"x" * (80 << 20)))))
        assert "No space left" in store.program("image", "import", "--archive", tmp_path / "big").stderr
        assert store.names_in("work") == []
        assert store.stdout("cat /version") == "one"
    finally:
        subprocess.run([*AS_ROOT, "umount", "--lazy", disk], check=True)
