"""A container under `clean` that keeps the copy of a read-only workspace gives each run what a new copy would."""

import mmap
import os

import pytest
from testing.support import containers_of, docker, until

import cofferdam

LOOK = "id -u; stat -c '%U %a %Y' d d/f0; cat d/f0; echo >d/f0; ls -A . /tmp; ls d | wc -l"


@pytest.fixture
def runner(workspace):
    (workspace / "d").mkdir()
    for number in range(1100):
        (workspace / f"d/f{number}").write_text("original\n")
    with cofferdam.Runner(isolation="clean", workspace=workspace, read_only=True) as one:
        yield one


def keep_copy(runner):
    """Runs until a second container has started, which is the one that keeps the copy."""
    for _ in range(4):
        assert runner.run("true").succeeded
    assert runner.stats()["containers_started"] >= 2
    assert inode_in(runner) == inode_in(runner)


def settle(runner):
    """A run that comes during a slow reset would get another container."""
    until(lambda: not any(count for state, count in runner.stats()["containers"].items() if state != "idle"))


def inode_in(runner):
    settle(runner)
    return runner.run("cat /proc/sys/kernel/hostname; stat -c %i d/f0").stdout


def test_a_kept_copy_looks_like_a_new_one(runner):
    def look():
        result = runner.run(LOOK + "; touch /tmp/left")
        return result.stdout, result.stderr, result.warnings

    first = look()
    assert "Read-only file system" in first[1]
    keep_copy(runner)
    assert look() == look() == first


def test_it_does_not_show_which_files_a_run_has_read(runner):
    keep_copy(runner)
    before = runner.run("stat -c %x d d/f5").stdout
    runner.run("sleep .05; cat d/*", tenant="other")
    assert runner.run("stat -c %x d d/f5").stdout == before


def test_it_follows_the_host_and_serves_no_other_folder(runner, workspace, tmp_path):
    keep_copy(runner)
    for text in ("changed", "CHANGED"):
        (workspace / "d/f0").write_text(text)
        assert runner.run("cat d/f0").stdout == text
    (workspace / "d/f1").unlink()
    assert runner.run("ls d | wc -l").stdout == "1099\n"
    os.utime(workspace / "d", (5, 5))
    assert runner.run("stat -c %Y d").stdout == "5\n"
    other = tmp_path / "other"
    other.mkdir()
    os.chmod(other, 0o755)
    assert runner.run("ls -A", workspace=other).stdout == ""


def test_it_follows_writes_through_a_mapping(runner, workspace):
    with (workspace / "d/f0").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"A"
        keep_copy(runner)
        for letter in "BCD":
            mapped[:1] = letter.encode()
            assert runner.run("head -c 1 d/f0").stdout == letter


def test_a_file_is_replaced_without_room_for_both_versions(runner, workspace):
    for letter in "abcd":
        (workspace / "large").write_text(letter * (70 << 20))
        assert runner.run("tail -c 1 large; ls d | wc -l", memory="128m").stdout == letter + "1100\n"
    assert runner.stats()["containers_started"] >= 2


@pytest.mark.parametrize(
    "change",
    [
        "open('d/f0', 'w').write('changed')",
        "f = open('d/f0', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[0] = 65",
        "os.utime('d/f0', (1, os.stat('d/f0').st_mtime))",
        "os.utime('d', (1, 1))",
        "os.chmod('.', 0o700)",
        "open('d/new', 'w')",
    ],
)
def test_a_copy_that_was_changed_serves_no_other_run(runner, change):
    keep_copy(runner)
    with runner.start("cat /proc/sys/kernel/hostname; read") as command:
        host_name = command.read().data.decode().strip()
        names = containers_of(runner.pid)
        name = next(each for each in names if host_name in docker("inspect", "--format={{.Config.Hostname}}", each))
        # A process that the engine starts has no filter, as if it had won a race against the guest.
        docker("exec", "--user=1000", name, "python3", "-c", "import mmap, os; " + change)
        command.write("\n")
        try:
            command.wait()
        except cofferdam.CofferdamError as error:
            assert error.code == "sync_failed"
    after = runner.run("cat /proc/sys/kernel/hostname d/f0").stdout.split()
    assert after[0] != host_name
    assert after[1] == "original"
