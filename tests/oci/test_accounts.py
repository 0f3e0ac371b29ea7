"""The oci engine for an ordinary account without Docker. scripts/test-platforms tests one that has cgroups."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from testing.oci import BUSYBOX, docker_archive, entry, tar
from testing.support import AS_ROOT

UNLIMITED = ["--memory=none", "--cpus=none", "--pids=none"]


class Account:
    """The account nobody, with a home folder, and with `ranges` in place of the machine's subordinate ids."""

    def __init__(self, home, ranges):
        self.home = home
        (home / "ranges").write_text(ranges)
        (home / "archive").write_bytes(docker_archive(BUSYBOX, tar(entry("owned", b"image\n", uid=7, gid=8))))
        shutil.copy(os.environ["COFFERDAM_PROGRAM"], home / "cofferdam")
        home.chmod(0o777)
        imported = self.program("image", "import", "--archive=archive")
        assert imported.returncode == 0, imported.stderr

    def program(self, *arguments, input=""):
        script = """mount --bind ranges /etc/subuid; mount --bind ranges /etc/subgid
            exec setpriv --reuid nobody --regid nogroup --clear-groups env -i HOME="$PWD" PATH=/usr/bin "$@" """
        command = ["unshare", "--mount", "sh", "-ec", script, "sh", "./cofferdam", *arguments, "--engine=oci"]
        return subprocess.run([*AS_ROOT, *command], cwd=self.home, input=input, capture_output=True, text=True)

    def run(self, script, *options):
        return self.program("run", "--image=tiny", *UNLIMITED, "-c", script, *options)


@pytest.fixture
def home():
    # Only its owner may enter pytest's folder.
    path = Path(tempfile.mkdtemp(prefix="cofferdam-test-"))
    yield path
    subprocess.run([*AS_ROOT, "rm", "-r", path], check=True)


@pytest.fixture(params=["nobody:900000:65536\n", ""], ids=["subordinate ids", "one id"])
def account(request, home):
    return Account(home, request.param)


def test_a_command_runs_hardened(account):
    done = account.run("id -u; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status; ls /sys/class/net; touch /a")
    assert done.stdout.split() == ["1000", "CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2", "lo"]
    assert "Read-only file system" in done.stderr


def test_a_limit_that_cannot_be_enforced_is_refused_with_its_remedy(account):
    done = account.program("run", "--image=tiny", "-c", "echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "cgroup" in done.stderr and "none" in done.stderr


def test_a_workspace_comes_back_as_the_accounts_own(account):
    work = account.home / "work"
    work.mkdir()
    subprocess.run([*AS_ROOT, "chown", "nobody", work], check=True)
    assert account.run("echo made >file", "--workspace=work").returncode == 0
    assert ((work / "file").read_text(), (work / "file").owner()) == ("made\n", "nobody")


def test_a_snapshot_keeps_deletions_and_closed_files_and_is_freed(account):
    script = "rm /bin/yes /owned; rm -r /bin/cal; mkdir -p /a/b; echo kept >/a/b/c; chmod 0 /a/b/c /a/b"
    lines = [{"sandbox": "a", "as_built": True, "script": script}, {"sandbox": "a", "snapshot": "saved"}]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    saved = account.program("batch", "--image=tiny", "--trust-requests", *UNLIMITED, input=text)
    check = "test ! -e /owned && test ! -e /bin/yes && cat /a/b/c"
    done = account.program("run", "--image=saved", "--as-built", *UNLIMITED, "-c", check)
    assert done.stdout == "kept\n", saved.stdout + done.stderr
    assert "removed 1 snapshot" in account.program("gc", "--snapshots").stdout
    assert account.program("image", "remove", "tiny").returncode == 0
    assert list(account.home.glob(".local/share/cofferdam/oci/[ilnw]*/*")) == []


def test_subordinate_ids_give_every_user_and_clean(home):
    account = Account(home, "other:100000:65536\nnobody:900000:65536\n")
    assert account.run("stat -c %u:%g /owned; chown 5 /owned", "--as-built").stdout == "7:8\n"
    assert account.run("id -u", "--isolation=clean").stdout == "1000\n"
    (home / "ranges").write_text("nobody:800000:65536\n")
    assert "under other subordinate ids" in account.run("true").stderr


def test_without_them_clean_is_refused_with_the_remedy(home):
    assert "--add-subuids" in Account(home, "").run("true", "--isolation=clean").stderr
