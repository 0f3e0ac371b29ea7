"""The disk limit stops every way of taking room, and no command that takes none."""

import os
import subprocess

import pytest
from testing.support import AS_ROOT, until, warning_codes

import cofferdam

MIB = 1 << 20
OVERSHOOT = 256 * MIB

# Each ends by itself at about 1 GiB, so that a failure does not fill the disk.
WAYS_TO_FILL = {
    "one file": "head -c 1G /dev/zero >f",
    "in parallel": "for i in 1 2 3 4; do dd if=/dev/zero of=f$i bs=1M count=256 status=none & done; wait",
    "fallocate": "fallocate -l 1G f",
    "many allocations": "for i in {1..64}; do fallocate -l 16M f$i || exit; done",
    "a closed folder": "mkdir d; exec 3>d/f; chmod 0 d; head -c 1G /dev/zero >&3",
    "a deleted file": "exec 3>f; rm f; head -c 1G /dev/zero >&3",
    "an old date": "for i in {1..100}; do head -c 10M /dev/zero >f$i; touch -d 2001-01-01 f$i; done",
    "a mapping": """python3 -c 'import mmap
with open("f", "w+b") as file:
    file.truncate(1 << 30)
    for start in range(0, 1 << 30, 1 << 24):
        with mmap.mmap(file.fileno(), 1 << 24, offset=start) as part:
            part.write(b"x" * (1 << 24))'""",
}


def bytes_in(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


@pytest.fixture(scope="module")
def runner():
    with cofferdam.Runner(disk="64m", timeout=100) as shared:
        yield shared


@pytest.fixture
def small_disk(tmp_path):
    """A workspace on a file system of 400 MiB."""
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run([*AS_ROOT, "mount", "-t", "tmpfs", "-o", "size=400m,mode=777", "small", folder], check=True)
    yield folder
    subprocess.run([*AS_ROOT, "umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("way", WAYS_TO_FILL)
def test_a_workspace_is_limited(runner, workspace, way):
    result = runner.run(WAYS_TO_FILL[way], workspace=workspace, memory="2g")
    assert (result.limit_hit, result.succeeded) == ("disk", False)
    assert "disk_limit" in warning_codes(result)
    assert bytes_in(workspace) <= 64 * MIB + OVERSHOOT
    assert runner.run("chmod -R u+rwx . && rm -rf ./*", workspace=workspace).succeeded


@pytest.mark.parametrize("way", ["one file", "fallocate"])
@pytest.mark.parametrize("root", [{"as_built": True}, {"writable_root": True, "user": "root"}])
def test_a_writable_root_is_limited(runner, way, root):
    script = f"mkdir -p /var/tmp/d /opt/d; cd /opt/d || cd /var/tmp/d; {WAYS_TO_FILL[way]}"
    assert runner.run(script, **root).limit_hit == "disk"


def test_a_sandboxs_root_stays_near_the_limit_and_can_be_cleaned_up(runner):
    for _ in range(3):
        with runner.sandbox(writable_root=True, user="root") as box:
            assert box.run("head -c 1G /dev/zero >/opt/f").limit_hit == "disk"
            assert int(box.run("stat -c %s /opt/f && rm /opt/f").stdout) <= 64 * MIB + OVERSHOOT


def test_empty_files_count(runner, workspace):
    result = runner.run("seq 100000 | xargs touch", workspace=workspace, disk="8m")
    assert result.limit_hit == "disk"


def test_an_older_file_counts_by_its_growth(runner, workspace):
    assert runner.run("head -c 200M /dev/zero >f", workspace=workspace, disk="1g").succeeded
    assert runner.run("head -c 40M /dev/zero >>f", workspace=workspace).succeeded
    assert runner.run("head -c 1G /dev/zero >>f", workspace=workspace).limit_hit == "disk"
    assert bytes_in(workspace) <= 304 * MIB + OVERSHOOT


@pytest.mark.parametrize(
    "script",
    [
        "head -c 56M /dev/zero >f",
        "truncate -s 2T sparse",
        "for i in {1..12}; do head -c 40M /dev/zero >f; rm f; done",
        "head -c 40M /dev/zero >f; for i in {1..20}; do ln f l$i; done; head -c 10M /dev/zero >g",
        "fallocate -l 40M f && fallocate -l 40M f",
        "fallocate -l 40M f; sleep .3; rm f; fallocate -l 40M g",
        "head -c 300M /dev/zero >/tmp/in-memory",
    ],
)
def test_what_stays_below_the_limit_is_left_alone(runner, workspace, script):
    result = runner.run(script, workspace=workspace, scratch_size="400m")
    assert (result.succeeded, result.warnings) == (True, [])


def test_a_neighbour_is_not_counted(runner, workspace, tmp_path):
    with runner.sandbox(workspace=workspace) as box:
        waiting = box.spawn("echo mine >f; until [[ -e done ]]; do sleep .02; done")
        (tmp_path / "neighbour").write_bytes(bytes(300 * MIB))
        (workspace / "done").touch()
        assert waiting.wait().succeeded


def test_deleted_files_are_not_taken_for_the_growth_of_an_older_one(runner, workspace):
    assert runner.run("head -c 100M /dev/zero >old", workspace=workspace, disk="1g").succeeded
    churn = "for i in {1..6}; do head -c 7M /dev/zero >t; sleep .05; rm t; sleep .05; done"
    assert runner.run(f"mv old moved; {churn}; head -c 36M /dev/zero >new", workspace=workspace).succeeded


def test_what_the_host_adds_to_the_workspace_is_not_counted(runner, workspace):
    with runner.sandbox(workspace=workspace) as box:
        box.run("true")
        (workspace / "given").write_bytes(bytes(100 * MIB))
        assert box.run("head -c 20M /dev/zero >own; sleep .3").succeeded


def test_a_neighbours_many_files_do_not_make_the_hosts_file_count(runner, workspace, tmp_path):
    with runner.sandbox(workspace=workspace) as box:
        box.run("true")
        (workspace / "given").write_bytes(bytes(100 * MIB))
        for number in range(25_000):
            (tmp_path / str(number)).touch()
        assert box.run("head -c 20M /dev/zero >own; sleep .3").succeeded


def test_a_process_that_is_not_yet_reaped_does_not_make_the_hosts_file_count(runner, small_disk):
    source = """import os, time
for _ in range(20):
    if (child := os.fork()) == 0:
        with open("own", "ab") as file:
            file.write(bytes(1 << 20))
        os._exit(0)
    time.sleep(0.02)
    os.waitpid(child, 0)"""
    with runner.sandbox(workspace=small_disk) as box:
        box.run("true")
        (small_disk / "given").write_bytes(bytes(100 * MIB))
        assert box.run(["python3", "-c", source]).succeeded


def test_a_process_that_is_never_reaped_hides_nothing(runner, workspace):
    script = "for i in {1..100}; do head -c 10M /dev/zero >f$i & done; exec sleep 20"
    assert runner.run(script, workspace=workspace, memory="2g", pids=200).limit_hit == "disk"


def test_a_sandbox_counts_all_its_commands_and_outlives_the_limit(runner, workspace):
    with runner.sandbox(workspace=workspace) as box:
        box.run("kept=yes", shell="main")
        assert box.run("head -c 40M /dev/zero >a").succeeded
        assert box.run("head -c 400M /dev/zero >b").limit_hit == "disk"
        for name in "cde":
            assert box.run(f"head -c 400M /dev/zero >{name}").limit_hit == "disk"
        assert bytes_in(workspace) <= 64 * MIB + OVERSHOOT
        assert box.run("rm ./*; echo $kept", shell="main").stdout == "yes\n"
        assert box.run("head -c 40M /dev/zero >a").succeeded


def test_a_background_job_is_stopped_while_no_command_runs(runner, workspace):
    with runner.sandbox(workspace=workspace) as box:
        box.run("mkfifo go; (read <go; head -c 1G /dev/zero >f) &>/dev/null &")
        with (workspace / "go").open("w") as fifo:
            fifo.write("\n")
        until(lambda: bytes_in(workspace) > 64 * MIB)
        until(lambda: subprocess.run(["pgrep", "-fx", "head -c 1G /dev/zero"], capture_output=True).returncode)
        assert bytes_in(workspace) <= 64 * MIB + OVERSHOOT
        result = box.run("true")
        assert (result.succeeded, warning_codes(result)) == (True, ["background_killed"])


@pytest.mark.parametrize("script", ["cat /dev/zero >f", "fallocate -l 399M f"])
def test_the_hosts_disk_is_never_filled(small_disk, script):
    with cofferdam.Runner(workspace=small_disk, memory="1g") as runner:
        assert runner.run(script).limit_hit == "disk"
        assert os.statvfs(small_disk).f_bavail > 0
        assert runner.run("rm f && echo small >g").succeeded


def test_copies_do_not_fill_the_hosts_disk(small_disk):
    with cofferdam.Runner(isolation="clean", memory="1g") as runner:
        assert not runner.run("truncate -s 399M f", copy_out=[("f", small_disk / "new")]).succeeded
        with pytest.raises(cofferdam.CofferdamError, match="over the limit"):
            runner.run("truncate -s 399M f; echo work >kept", workspace=small_disk)
    assert (small_disk / "kept").exists()
    assert bytes_in(small_disk) < MIB


def test_a_copy_out_counts(runner, tmp_path):
    assert not runner.run("truncate -s 900M f", copy_out=[("f", tmp_path)]).succeeded
    assert bytes_in(tmp_path) == 0


def test_a_file_may_be_larger_than_a_gibibyte_by_default():
    with cofferdam.Runner() as runner:
        assert runner.python("import os; os.ftruncate(os.memfd_create('heap'), 2 << 40)").succeeded
