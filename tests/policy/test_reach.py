"""An untrusted line gets only what the options give, and nothing that guards a command is within its reach."""

import json
import os
import stat

import pytest
from testing.support import batch, program, warning_codes

import cofferdam


def write_policy(path, *rules):
    path.write_text(json.dumps({"version": 2, "default": "allow", "rules": rules}))
    return path


def test_a_line_gets_no_folder_outside_the_workspace_option(workspace, tmp_path):
    (workspace / "inner").mkdir()
    (workspace / "link").symlink_to(tmp_path)
    (tmp_path / "workspace-too").mkdir()
    asked = ["workspace/inner", ".", "workspace/..", "workspace/link", "workspace-too"]
    lines = [{"script": "true", "workspace": f"{tmp_path}/{path}"} for path in asked]
    results = batch(lines, "--workspace", workspace)
    assert [result["status"] for result in results] == ["exited"] + ["error"] * 4
    assert "--trust-requests" in batch(lines[:1])[0]["error"]
    assert batch(lines[-1:], "--trust-requests")[0]["status"] == "exited"


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ({"tenant": "other"}, ["--tenant", "own"]),
        ({"isolation": "reuse"}, []),
        ({"isolation": "clean"}, []),
        ({"isolation": "reuse"}, ["--isolation", "clean"]),
        ({"disk": "99g"}, []),
    ],
)
def test_a_line_gets_no_other_tenant_and_no_weaker_setting(field, options):
    line = {"script": "true", **field}
    assert "--trust-requests" in batch([line], *options)[0]["error"]
    assert batch([line], "--trust-requests", *options)[0]["succeeded"]


@pytest.mark.parametrize("way", ["workspace", "read-only workspace", "mount", "copy_in", "copy_out"])
@pytest.mark.parametrize("guard", ["policy", "store", "audit_log", "approvals", "headers", "key", "link"])
def test_a_folder_that_holds_a_guard_is_refused(workspace, tmp_path, guard, way):
    path = workspace / "guard"
    options = {guard: path}
    if guard == "policy":
        write_policy(path)
    elif guard == "approvals":
        options["policy"] = write_policy(tmp_path / "policy")
    elif guard == "link":
        path.symlink_to(write_policy(tmp_path / "policy"))
        options = {"policy": path}
    elif guard == "headers":
        path.write_text("Authorization: secret\n")
        options = {"arguments": ["--api-bridge", "http://127.0.0.1:1", "--api-headers", str(path)]}
    elif guard == "key":
        path.write_text(os.urandom(32).hex())
        options = {"arguments": ["--token-key", str(path)]}
    settings = {
        "workspace": {"workspace": workspace},
        "read-only workspace": {"workspace": workspace, "read_only": True, "isolation": "clean"},
        "mount": {"mounts": {"/data": workspace}},
        "copy_in": {"copy_in": [(workspace, "/tmp")]},
        "copy_out": {"copy_out": [("/tmp/guard", workspace)]},
    }[way]
    with cofferdam.Runner(tenant="t", **options) as runner:
        try:
            result = runner.run("echo $((6 * 7))x >/tmp/guard", **settings)
        except (cofferdam.InvalidRequestError, PermissionError) as error:
            assert str(workspace) in str(error)
        else:
            assert (way, result.succeeded) == ("copy_out", False)
    assert path.is_dir() or b"42x" not in path.read_bytes()


@pytest.mark.parametrize(
    "script",
    [
        "cp /bin/true f; chmod u+s f",
        "cp /bin/true f; chmod 2755 f",
        "install -m 6755 /bin/true f",
        "python3 -c 'import os; os.open(\"f\", os.O_CREAT, 0o4755)'",
        "python3 -c 'import os; os.mknod(\"f\", 0o104755)'",
        "python3 -c 'import os; os.fchmod(os.open(\"f\", os.O_CREAT), 0o4755)'",
    ],
)
@pytest.mark.parametrize("settings", [{"isolation": "fresh"}, {"isolation": "fresh", "user": "root"}, {}])
def test_no_set_id_file_lands_on_the_host(runner, workspace, tmp_path, script, settings):
    runner.run(script + "; touch other", workspace=workspace, **settings)
    runner.run("cd /tmp; " + script, copy_out=[("/tmp", tmp_path / "out")], **settings)
    assert (workspace / "other").exists()
    assert not any(path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for path in tmp_path.rglob("f"))


def test_a_folder_may_be_set_group_id(runner, workspace):
    result = runner.run("mkdir d && chmod g+s d && stat -c %A d", workspace=workspace, isolation="fresh")
    assert result.stdout == "drwxr-sr-x\n"


def test_rules_on_files_judge_those_attached_to_a_run(tmp_path):
    rules = [{"command": name, "with": ["secret*"], "decision": "block"} for name in ("write_file", "read_file")]
    with cofferdam.Runner(policy=write_policy(tmp_path / "policy", *rules), isolation="clean") as runner:
        assert runner.run("true", files={"secret.txt": ""}).status == "blocked"
        assert runner.run("true", collect=["secret.txt"]).status == "blocked"
        assert runner.run("true", files={"open.txt": ""}, collect=["open.txt"]).succeeded


@pytest.mark.parametrize("start", ["coproc ) ; ", "echo " + "$(" * 200 + ":" + ")" * 200 + "; ", "echo ${x@'}'};\n"])
def test_a_blocked_command_stays_blocked_after_syntax_that_is_not_understood(tmp_path, start):
    policy = write_policy(tmp_path / "policy", {"command": "curl", "decision": "block"})
    assert batch([{"script": start + "curl somewhere"}], "--policy", policy)[0]["status"] == "blocked"


def test_an_approval_covers_the_input(tmp_path):
    policy = write_policy(tmp_path / "policy", {"command": "cat", "decision": "require_approval"})
    options = ["--policy", policy, "--approvals", tmp_path / "approvals"]
    asked = json.loads(program("run", "--json", *options, "-c", "cat", input="seen").stdout)
    approve = ["policy", "approve", "--approvals", tmp_path / "approvals", asked["approval_id"]]
    run = ["run", *options, "--approval-token", program(*approve).stdout.strip(), "-c", "cat"]
    assert program(*run, input="unseen").returncode == 126
    assert program(*run, input="seen").stdout == "seen"


def test_an_approved_run_gets_no_streamed_input(tmp_path):
    policy = write_policy(tmp_path / "policy", {"command": "cat", "decision": "require_approval"})
    with cofferdam.Runner(policy=policy, approvals=tmp_path / "approvals") as runner:
        approval_id = runner.start("cat; sleep 1").wait().approval_id
        token = program("policy", "approve", "--approvals", tmp_path / "approvals", approval_id).stdout.strip()
        command = runner.start("cat; sleep 1", approval_token=token)
        with pytest.raises(BrokenPipeError):
            command.write("unseen")
        result = command.wait()
    assert (result.stdout, warning_codes(result)) == ("", ["input_not_approved"])
