"""Copies between this machine and a container or a store. The same tests hold for a program and for a service."""

import errno
import os
import stat

import pytest
from testing.support import warning_codes

import cofferdam

TIME_NS = 1_600_000_000_123_456_000
LONG_NAME = "é" * 120


@pytest.fixture(scope="module")
def box(runner):
    with runner.sandbox() as opened:
        yield opened


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "folder/empty").mkdir(parents=True)
    for name, mode in [("tool", 0o755), ("folder/secret", 0o600), (f"folder/{LONG_NAME}", 0o444), ("\udcff", 0o644)]:
        (root / name).write_bytes(os.fsencode(name) * 100)
        (root / name).chmod(mode)
    (root / "folder").chmod(0o750)
    (root / "nothing").touch()
    for name, target in [("link", "folder"), ("dangling", "/nowhere/\udcfe"), ("folder/up", f"../{LONG_NAME}")]:
        (root / name).symlink_to(target)
    for path in root.rglob("*"):
        os.utime(path, ns=(TIME_NS, TIME_NS), follow_symlinks=False)
    return root


def describe(root):
    described = {}
    for folder, folders, files in os.walk(root):
        for path in (root.joinpath(folder, name) for name in folders + files):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            described[str(path.relative_to(root))] = (stat.filemode(status.st_mode), status.st_mtime_ns, content)
    return described


def test_a_tree_comes_back_as_it_was(box, tree, tmp_path):
    expected = describe(tree)
    os.mkfifo(tree / "folder/fifo")
    os.utime(tree / "folder", ns=(TIME_NS, TIME_NS))
    assert box.copy_in(tree, "whole") == ["folder/fifo"]
    seen = box.run("stat -c '%a %Y' whole/folder whole/tool; mkfifo whole/pipe").stdout
    assert seen == "750 1600000000\n755 1600000000\n"
    assert box.copy_out("whole", tmp_path / "new/back") == ["pipe"]
    assert describe(tmp_path / "new/back") == expected


def test_a_named_link_is_followed_and_one_file_keeps_its_name(box, tree, tmp_path):
    (tree / "alias").symlink_to("tool")
    box.copy_in(tree / "alias", "single")
    box.copy_in(tree / "link", "single")
    assert [(each.name, each.kind) for each in box.list_files("single")][:2] == [("alias", "file"), ("empty", "folder")]
    box.copy_out("single/empty", tmp_path / "empty")
    box.copy_out("single/alias", tmp_path / "one")
    assert (os.listdir(tmp_path / "empty"), os.listdir(tmp_path / "one")) == ([], ["alias"])


def test_what_is_there_is_merged_or_replaced_and_never_followed(box, tmp_path):
    target, outside = tmp_path / "target", tmp_path / "outside"
    (target / "folder").mkdir(0o700, parents=True)
    (target / "folder/kept").touch()
    outside.mkdir()
    (outside / "file").write_text("mine")
    (target / "file").symlink_to(outside / "file")
    os.link(outside / "file", target / "twin")
    box.run("mkdir -p merged/folder; cd merged; echo new | tee file twin folder/added; chmod 6777 twin")
    box.copy_out("merged", target)
    assert sorted(os.listdir(target / "folder")) == ["added", "kept"]
    modes = [stat.filemode((target / name).lstat().st_mode) for name in ("file", "twin", "folder")]
    assert modes == ["-rw-r--r--", "-rwxr-xr-x", "drwx------"]

    (target / "way").symlink_to(outside)
    box.write_file("through/way/file", "theirs")
    with pytest.raises(NotADirectoryError, match="way"):
        box.copy_out("through", target)
    box.write_file("over/folder", "")
    with pytest.raises(IsADirectoryError, match="folder"):
        box.copy_out("over", target)
    assert (os.listdir(outside), (outside / "file").read_text()) == (["file"], "mine")
    assert sorted(os.listdir(target)) == ["file", "folder", "twin", "way"]


def test_errors_are_the_built_in_ones(runner, box, tree, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    box.write_file("present", "")
    for call, number, named in [
        (lambda: box.copy_in(tmp_path / "none"), errno.ENOENT, "none"),
        (lambda: box.copy_in(tmp_path / "fifo"), errno.EINVAL, "fifo"),
        (lambda: box.copy_in(tree, "present"), errno.ENOTDIR, "present"),
        (lambda: box.copy_out("none", tmp_path / "out"), errno.ENOENT, "none"),
        (lambda: box.copy_out("present", tree / "tool"), errno.ENOTDIR, "tool"),
        (lambda: runner.run("true", copy_in=[(tmp_path / "none", ".")]), errno.ENOENT, "none"),
    ]:
        with pytest.raises(OSError, match=named) as caught:
            call()
        assert caught.value.errno == number
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("how", ["run", "start", "spawn"])
def test_the_copies_of_a_request(box, tree, tmp_path, how):
    expected = describe(tree)
    os.mkfifo(tree / "fifo")
    copies_out = [("none", tmp_path / "none"), (how, tmp_path / "back"), (f"{how}/folder/empty", tmp_path / "empty")]
    started = getattr(box, how)("true", copy_in=[(tree, how), (tree / "tool", "second")], copy_out=copies_out)
    result = started if how == "run" else started.wait()
    assert (result.succeeded, sorted(warning_codes(result))) == (True, ["file_not_fetched", "files_skipped"])
    assert describe(tmp_path / "back") == expected
    assert sorted(os.listdir(tmp_path)) == ["back", "empty", "tree"]
    assert box.stat("second/tool").mode == 0o755
    if how != "run":
        (tmp_path / "back/tool").unlink()
        assert started.wait().warnings == result.warnings
        assert not (tmp_path / "back/tool").exists()


def test_a_copy_that_cannot_be_written_is_a_warning(runner, tree):
    result = runner.run("touch a", copy_out=[("a", tree / "tool"), ("a", tree)])
    assert [(each.code, each.path, each.errno) for each in result.warnings] == [
        ("file_not_fetched", "a", errno.ENOTDIR)
    ]
    assert (result.succeeded, (tree / "a").exists()) == (False, True)


def test_a_command_that_has_ended_leaves_its_copies_at_the_end_of_its_block(runner, tmp_path):
    with runner.start("touch a", copy_out=[("a", tmp_path)]) as command:
        assert list(command) == []
    assert os.listdir(tmp_path) == ["a"]


def test_a_stored_workspace_comes_back_as_it_was(tree, tmp_path):
    (tree / "nothing").chmod(0o666)
    os.link(tree / "tool", tree / "twin")
    expected = describe(tree)
    os.mkfifo(tree / "fifo")
    with cofferdam.Runner(store=tmp_path / "store.db") as runner:
        report = runner.workspaces.import_folder("acme", tree)
        assert (len(report.created), report.skipped, report.hard_links) == (len(expected), ["fifo"], ["tool", "twin"])
        os.umask(0o077)
        runner.workspaces.export("acme", tmp_path / "new/out")
        with pytest.raises(cofferdam.InvalidRequestError, match="not empty"):
            runner.workspaces.export("acme", tree)
        for name, cause in [("tool", "Not a directory"), ("none", "No such file")]:
            with pytest.raises((OSError, cofferdam.CofferdamError), match=cause):
                runner.workspaces.import_folder("acme", tree / name)
    assert describe(tmp_path / "new/out") == expected
