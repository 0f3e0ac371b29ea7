"""No work is lost on its way to or from a store or a copied workspace."""

import mmap
import os
import signal
import stat
import subprocess

import pytest
from testing.support import containers_of, program, until, warning_codes

import cofferdam

YEAR_2010 = 1262304000


@pytest.fixture
def stored(tmp_path):
    """Returns a function that makes a runner on one store. Runners with different `folders` are as on two machines."""
    tmp_path.chmod(0o755)

    def make(*arguments, folders="folders", **options):
        arguments = ["--store-folders", str(tmp_path / folders), *arguments]
        return cofferdam.Runner(store=tmp_path / "store", tenant="t", arguments=arguments, **options)

    return make


def die_after(runner, script):
    """Leaves the script's work unsynced."""
    box = runner.sandbox()
    assert box.run(script).succeeded
    os.kill(runner.pid, signal.SIGKILL)
    until(lambda: not containers_of(runner.pid))


def paths_of(runner, tenant="t", **snapshot):
    return [entry.path for entry in runner.workspaces.list_files(tenant, **snapshot)]


@pytest.mark.parametrize("isolation", ["fresh", "clean"])
def test_modes_and_times_are_stored(stored, tmp_path, isolation):
    show = "stat -c '%n %a %.9Y' private private/key tool"
    with stored(isolation=isolation) as runner:
        made = runner.run(f"""mkdir -m 700 private; install -m 600 /dev/null private/key; install -m 750 /dev/null tool
            touch -d @{YEAR_2010}.25 private/key private tool; {show}""")
        runner.workspaces.fork("t", "fork")
        assert runner.run(show, tenant="fork").stdout == made.stdout
        runner.run(f"chmod 640 private/key; touch -d @{YEAR_2010 + 9} tool")
        runner.workspaces.export("t", tmp_path / "out")
    assert stat.S_IMODE((tmp_path / "out/private/key").stat().st_mode) == 0o640
    assert (tmp_path / "out/tool").stat().st_mtime == YEAR_2010 + 9


def test_copies_keep_times(runner, tmp_path):
    (tmp_path / "in/d").mkdir(parents=True)
    (tmp_path / "in/d/f").touch()
    for path in ("in/d/f", "in/d"):
        os.utime(tmp_path / path, (YEAR_2010, YEAR_2010))
    result = runner.run("stat -c %Y d d/f", copy_in=[(tmp_path / "in", ".")], copy_out=[(".", tmp_path / "out")])
    assert result.stdout.split() == [str(YEAR_2010)] * 2
    assert (tmp_path / "out/d/f").stat().st_mtime == YEAR_2010


@pytest.mark.parametrize("first_operation", ["command", "file"])
def test_in_a_conflict_the_store_wins_and_the_other_version_is_kept(stored, first_operation):
    with stored() as runner:
        runner.run("echo first >plan")
    die_after(stored(), "echo unsynced >plan; echo other >notes")
    with stored(folders="elsewhere") as runner:
        runner.run("echo latest >plan")
    with stored() as runner, runner.sandbox() as box:
        if first_operation == "file":
            assert box.read_file("plan") == b"latest\n"
            warning = box.close().warning
        else:
            warning = box.run("true").warnings[0].text
            box.close()
        assert "plan.conflict-" in warning
        assert runner.run("cat plan plan.conflict-* notes").stdout == "latest\nunsynced\nother\n"


def test_a_snapshot_a_fork_and_an_export_have_the_work_of_an_open_sandbox(stored, tmp_path):
    with stored() as runner, runner.sandbox() as box:
        box.write_file("new", "work")
        runner.workspaces.snapshot("t", "now")
        runner.workspaces.fork("t", "fork")
        runner.workspaces.export("t", tmp_path / "out")
        assert paths_of(runner, snapshot="now") == paths_of(runner, "fork") == ["new"]
        assert (tmp_path / "out/new").read_text() == "work"


def test_a_fork_has_the_work_of_a_process_that_died(stored):
    die_after(stored(), "touch new")
    with stored() as runner:
        runner.workspaces.fork("t", "fork")
        assert paths_of(runner, "fork") == ["new"]


def test_a_fork_says_when_it_cannot_have_the_work_of_a_process_that_died(stored, caplog):
    die_after(stored(), "touch new")
    with stored(folders="elsewhere") as other, stored() as runner:
        other.run("touch later")
        with other.sandbox():
            runner.workspaces.fork("t", "fork")
        assert "lacks any unsynced work" in caplog.text
        assert paths_of(runner, "fork") == ["later"]
        assert runner.run("ls").stdout == "later\nnew\n"


def test_a_restore_saves_unsynced_work_first(stored):
    with stored() as runner:
        runner.run("touch old")
        runner.workspaces.snapshot("t", "before")
    die_after(stored(), "touch new")
    with stored() as runner:
        runner.workspaces.restore("t", "before")
        assert runner.run("ls").stdout == "old\n"
        (saved,) = (tree.snapshot for tree in runner.workspaces.catalogue() if tree.snapshot not in (None, "before"))
        assert paths_of(runner, snapshot=saved) == ["new", "old"]


def test_over_its_limit_a_workspace_saves_what_fits_and_names_the_rest(stored):
    with stored("--max-workspace-size", "1m") as runner:
        with pytest.raises(cofferdam.CofferdamError, match=r"node_modules.*hard link"):
            runner.run("""echo code >main.js; mkdir node_modules; cd node_modules
                head -c 600K /dev/zero >a; ln a b""")
        assert "main.js" in paths_of(runner)
        assert runner.run("rm node_modules/b").succeeded
        assert paths_of(runner) == ["main.js", "node_modules", "node_modules/a"]


def test_ignored_paths_stay_on_disk_and_are_not_stored(stored):
    with stored(
        "--max-workspace-size", "1m", "--workspace-ignore", "node_modules/", "--workspace-ignore=*.o"
    ) as runner:
        script = "mkdir -p a/node_modules; head -c 2M /dev/zero >a/node_modules/big; touch a/x.{c,o}"
        assert runner.run(script).succeeded
        assert paths_of(runner) == ["a", "a/x.c"]
        assert runner.run("ls a/node_modules/big a/x.o").succeeded


def test_a_stored_path_is_not_ignored(stored):
    with stored() as runner:
        runner.run("mkdir -p app/cache; touch app/cache/old")
    with stored("--workspace-ignore", "cache") as runner:
        runner.run("touch app/cache/new")
        assert paths_of(runner) == ["app", "app/cache", "app/cache/old"]
        runner.run("rm -r app; touch app")
        assert paths_of(runner) == ["app"]


def test_a_restore_keeps_work_that_is_over_the_limit(stored, tmp_path):
    with stored("--max-workspace-size", "1k") as runner:
        runner.run("touch old")
        runner.workspaces.snapshot("t", "before")
        with pytest.raises(cofferdam.CofferdamError):
            runner.run("seq 9999 >result")
        runner.workspaces.restore("t", "before")
        assert runner.run("ls").stdout == "old\n"
    (kept,) = tmp_path.glob("folders/*.unsynced-*/result")
    assert kept.read_text().endswith("9999\n")


def test_snapshots_and_syncs_work_while_a_sandbox_writes(stored):
    with stored() as runner, runner.sandbox() as box:
        box.run("head -c 20M /dev/urandom >steady")
        box.spawn("for ((n = 0; ; ++n)); do echo $n >counter; echo $n >temporary$n; rm -f temporary$((n - 3)); done")
        for number in range(10):
            runner.workspaces.snapshot("t", str(number))
            assert "steady" in paths_of(runner, snapshot=str(number))
        for number in range(10):
            box.run(f"echo {number} >step{number}")
            assert f"step{number}" in box.sync().created


@pytest.mark.parametrize("conflict", [False, True])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("echo edit >log", "edit\nlater\n"),
        (": >log", "later\n"),
        ("echo new >other; mv other log", "new\n"),
        ("rm log; echo new >log", "new\n"),
    ],
)
def test_a_process_keeps_a_copied_file_open_as_it_would_a_mounted_one(workspace, change, expected, conflict):
    for arguments in ([], ["--copy-workspace"]):
        subprocess.run("umask 0; rm -f log*; echo the first line >log", shell=True, cwd=workspace, check=True)
        with cofferdam.Runner(arguments=arguments) as runner, runner.sandbox(workspace=workspace) as box:
            writer = box.spawn("exec 3>>log; while read -r line; do [[ $line ]] && echo $line >&3; echo; done")
            writer.write("unseen\n" if conflict else "\n")
            writer.read()
            subprocess.run(["bash", "-c", f"umask 0; sleep 0.02; {change}"], cwd=workspace, check=True)
            box.run("true")
            writer.write("later\n")
            writer.close_input()
            writer.wait()
        assert (workspace / "log").read_text() == expected, arguments


def test_the_host_s_edit_of_a_copied_hard_link_leaves_its_other_name_alone(workspace):
    with cofferdam.Runner(arguments=["--copy-workspace"]) as runner, runner.sandbox(workspace=workspace) as box:
        box.run("echo old >a; ln a b")
        (workspace / "a").write_text("new\n")
        assert box.run("cat a b").stdout == "new\nold\n"
    assert (workspace / "b").read_text() == "old\n"


def test_what_a_process_writes_while_the_host_s_changes_arrive_comes_back(workspace):
    with cofferdam.Runner(arguments=["--copy-workspace"]) as runner, runner.sandbox(workspace=workspace) as box:
        box.run("echo old >a")
        writer = box.spawn("until [[ $(<a) == edit ]]; do :; done; echo later >>a")
        (workspace / "a").write_text("edit\n")
        (workspace / "z").write_bytes(bytes(100 << 20))
        box.run("true")
        writer.wait()
    assert (workspace / "a").read_text() == "edit\nlater\n"


def test_a_copy_follows_rewrites_that_come_within_one_tick_of_the_clock(workspace):
    with cofferdam.Runner(arguments=["--copy-workspace"]) as runner, runner.sandbox(workspace=workspace) as box:
        for number in range(100, 400):
            with open(os.open(workspace / "f", os.O_WRONLY | os.O_CREAT), "w") as file:
                file.write(str(number))
            assert box.read_file("f") == str(number).encode()


def test_a_copy_follows_the_host_s_writes_through_a_mapping(workspace):
    (workspace / "shared").write_text("0")
    with (
        cofferdam.Runner(arguments=["--copy-workspace"], isolation="reuse", workspace=workspace) as runner,
        (workspace / "shared").open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapped,
    ):
        for letter in "ABC":
            mapped[:1] = letter.encode()
            assert runner.run("cat shared").stdout == letter


def test_hard_links_on_the_host_make_no_conflict(runner, workspace):
    runner.run("for f in a c e; do echo 1 >$f; ln $f $f$f; done", workspace=workspace, isolation="fresh")
    result = runner.run("echo 2 >a; echo 3 >aa; chmod +x c cc; rm e ee", workspace=workspace)
    assert result.warnings == []
    assert (
        runner.run("cat a aa; find -type f -executable | sort; ls e*", workspace=workspace).stdout
        == "2\n3\n./c\n./cc\n"
    )


@pytest.mark.parametrize(("first", "then"), [("fresh", "fresh"), ("clean", "clean"), ("fresh", "clean")])
@pytest.mark.parametrize(
    "script",
    [
        "truncate -s 60M f",
        "head -c 11M /dev/zero >f; for i in 1 2 3 4; do ln f f$i; done",
        "mkdir f; touch f/inner; chmod 0 f/inner f",
        "touch f; chmod 0 .",
    ],
)
def test_no_run_locks_its_tenant_out(stored, first, then, script):
    with stored(isolation=then, memory="32m" if first == then else "512m") as runner:
        try:
            runner.run("echo work >kept; " + script, isolation=first)
        except cofferdam.CofferdamError as error:
            assert error.code == "sync_failed"
        assert runner.run("chmod -R u+rwx .; rm -rf f*; cat kept").stdout == "work\n"


def test_a_copied_workspace_keeps_both_versions_of_a_file(runner, workspace):
    (workspace / "f").write_text("first\n")
    (workspace / "f").chmod(0o666)
    with runner.start("echo ready; read; echo inside >f", workspace=workspace) as command:
        command.read()
        (workspace / "f").write_text("outside\n")
        command.write("\n")
        assert "workspace_conflict" in warning_codes(command.wait())
    assert sorted(path.read_text() for path in workspace.iterdir()) == ["inside\n", "outside\n"]


@pytest.mark.parametrize("closed", [".", "secret"])
def test_what_cannot_be_copied_in_is_an_error(runner, workspace, closed):
    (workspace / "secret").touch()
    (workspace / closed).chmod(0)
    os.chown(workspace / closed, 0, 0)
    with pytest.raises(cofferdam.CofferdamError, match="must be readable"):
        runner.run("ls", workspace=workspace)


@pytest.mark.parametrize("script", ["echo x >new", "echo x >>old", "rm old", "mkdir d", "mv old new", "chmod 600 old"])
def test_a_read_only_copy_takes_no_writes(runner, workspace, script):
    runner.run("echo old >old", workspace=workspace)
    result = runner.run(f"cp old /tmp/allowed && ! ({script}) && cat old", workspace=workspace, read_only=True)
    assert result.stdout == "old\n"
    assert "Read-only file system" in result.stderr


def test_a_copied_workspace_that_is_lost_fails_the_program(workspace):
    done = program("run", "--isolation=clean", "--memory=32m", "--workspace", workspace, "-c", "truncate -s 1G f")
    assert done.returncode == 125
