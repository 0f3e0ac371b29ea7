"""A policy's rules for actions, and a tenant's named workspaces, through Python and the program."""

import json

import pytest
from testing.support import batch, program

import cofferdam


def policy_with(folder, default, *rules):
    path = folder / "policy.json"
    path.write_text(json.dumps({"version": 2, "default": default, "rules": list(rules)}))
    return path


def test_only_a_rule_that_names_an_action_applies_to_it(tmp_path):
    policy = policy_with(tmp_path, "block", {"command": "*", "decision": "block"})
    with cofferdam.Runner(policy=policy) as runner, runner.sandbox() as box, box.fork() as branch:
        assert branch.run("true").status == "blocked"
        assert branch.id != box.id
    assert program("policy", "check", policy, "-c", "open_sandbox fork").stdout == "allow\n"
    policy = policy_with(tmp_path, "allow", {"command": "pull_image", "with": ["a:*"], "decision": "block"})
    assert program("policy", "check", policy, "-c", "pull_image a:1").returncode == 126


def test_rules_judge_a_cells_shell_lines(tmp_path):
    rules = {"command": "rm", "decision": "block"}, {"command": "pip install", "decision": "block"}
    with cofferdam.Runner(policy=policy_with(tmp_path, "allow", *rules)) as runner, runner.sandbox() as box:
        for source in ("!touch a; rm a", "if True:\r\n    ! rm a\r\n", "x = 1\n%pip install a"):
            assert box.python(source, interpreter="main").status == "blocked"
        assert box.python("!ls\n(1\n!= 2), '''\n![rm](a.png)'''", interpreter="main").succeeded


def test_a_refused_pull_starts_nothing(tmp_path):
    rule = {"command": "pull_image", "with": ["localhost:1/*"], "decision": "block", "reason": "not that registry"}
    with cofferdam.Runner(policy=policy_with(tmp_path, "allow", rule), pull="missing", image="localhost:1/a") as runner:
        result = runner.run("true")
        assert (result.status, result.exit_code, "not that registry" in result.stderr) == ("blocked", 126, True)
        for call in (lambda: runner.pull_image("localhost:1/a"), runner.sandbox, lambda: runner.prewarm(1)):
            with pytest.raises(cofferdam.RefusedError, match="not that registry"):
                call()


def test_opening_forking_and_a_snapshot_can_each_need_an_approval(tmp_path):
    rule = {"command": [["open_sandbox", "snapshot_sandbox"]], "decision": "require_approval"}
    keys = tmp_path / "keys"

    def with_approval(call):
        with pytest.raises(cofferdam.RefusedError, match="approval required") as refusal:
            call(approval_token=None)
        token = program("policy", "approve", "--approvals", keys, refusal.value.approval_id).stdout.strip()
        done = call(approval_token=token)
        with pytest.raises(cofferdam.RefusedError):
            call(approval_token=token)
        return done

    with cofferdam.Runner(
        policy=policy_with(tmp_path, "allow", rule), approvals=keys, engine="oci", writable_root=True
    ) as runner:
        box = with_approval(runner.sandbox)
        assert with_approval(box.fork).run("true").succeeded
        name = f"cofferdam-test:{box.id}"
        assert with_approval(lambda **token: box.snapshot(name, **token)).startswith("sha256:")
        runner.remove_image(name)


def test_a_call_that_needs_two_approvals_takes_both_tokens(tmp_path):
    rule = {"command": [["git", "pull_image"]], "decision": "require_approval"}
    keys = tmp_path / "keys"

    def token_for(result):
        return program("policy", "approve", "--approvals", keys, result.approval_id).stdout.strip()

    with cofferdam.Runner(
        policy=policy_with(tmp_path, "allow", rule), approvals=keys, pull="missing", image="localhost:1/a"
    ) as runner:
        command = runner.run("git status")
        pull = runner.run("git status", approval_token=token_for(command))
        assert (pull.status, pull.approval_id != command.approval_id) == ("approval_required", True)
        both = f"{token_for(pull)} {token_for(command)}"
        with pytest.raises(cofferdam.CofferdamError) as failure:
            runner.run("git status", approval_token=both)
        assert failure.value.code == "pull_failed"
        assert "has been used" in runner.run("git status", approval_token=both).stderr


def test_a_tenants_workspaces_do_not_wait_for_each_other(tmp_path):
    log = tmp_path / "audit.jsonl"
    with cofferdam.Runner(store=tmp_path / "store.db", tenant="acme", audit_log=log) as runner:
        with runner.sandbox() as default, runner.sandbox(workspace_name="chat/1") as first:
            default.write_file("which", "default")
            first.write_file("which", "first")
            assert runner.run("ls; printf second >which", workspace_name="chat/2").stdout == ""
            with pytest.raises(cofferdam.WaitTimeoutError, match="'chat/1' of 'acme'") as busy:
                runner.run("true", workspace_name="chat/1", queue_timeout=0.1)
            assert busy.value.code == "workspace_busy"
            with pytest.raises(ValueError, match="another workspace_name"):
                first.run("true", workspace_name="chat/2")
        read = [runner.run("cat which", workspace_name=name).stdout for name in (None, "chat/1", "chat/2")]
        assert read == ["default", "first", "second"]
        assert runner.run("ls", tenant="globex", workspace_name="chat/1").stdout == ""
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert {record["tenant"] for record in records if record.get("workspace_name") == "chat/2"} == {"acme"}


def test_every_operation_of_the_store_takes_a_name(tmp_path, workspace):
    store = tmp_path / "store.db"
    (workspace / "a").write_text("1")
    with cofferdam.Runner(store=store) as runner:
        stored = runner.workspaces
        stored.import_folder("acme", workspace, workspace_name="one")
        stored.snapshot("acme", "start", workspace_name="one")
        runner.run("rm a", tenant="acme", workspace_name="one")
        stored.fork("acme", "acme", snapshot="start", workspace_name="one", new_workspace_name="two")
        stored.restore("acme", "start", workspace_name="one")
        stored.export("acme", tmp_path / "out", workspace_name="one")
        assert (tmp_path / "out/a").read_text() == "1"
        stored.remove("acme", workspace_name="one")
        assert [file.path for file in stored.list_files("acme", workspace_name="two")] == ["a"]
        listed = [(tree.tenant, tree.workspace_name, tree.snapshot) for tree in stored.catalogue()]
        assert listed == [("acme", "one", "start"), ("acme", "two", None)]
        with pytest.raises(ValueError, match="no workspace of 'acme'"):
            stored.list_files("acme")

    named = ["--store", store, "--tenant", "acme", "--workspace-name"]
    assert program("workspace", "fork", *named, "two", "--new-workspace-name", "three", "acme").returncode == 0
    assert program("run", *named, "three", "-c", "cat a", input="").stdout == "1"
    assert program("workspace", "list", "--store", store).stdout.splitlines()[1].endswith("\tthree")
    lines = [{"script": "ls", "sandbox": name, "workspace_name": name} for name in ("two", "four")]
    options = "--store", store, "--tenant", "acme"
    assert [result["stdout"] for result in batch(lines, *options, "--trust-requests")] == ["a\n", ""]
    assert all("workspace_name" in result["error"] for result in batch(lines, *options))


def test_no_tenant_can_name_anothers_workspace(tmp_path, runner):
    with cofferdam.Runner(store=tmp_path / "store.db") as stored:
        for settings in (
            {"tenant": "acme\0cofferdam-workspace\0one"},
            {"tenant": "acme", "workspace_name": "a\0b"},
            {"tenant": "acme", "workspace_name": "x" * 256},
        ):
            with pytest.raises(ValueError, match=r"must not contain|at most 255"):
                stored.run("true", **settings)
    with pytest.raises(ValueError, match="there is no store"):
        runner.run("true", tenant="acme", workspace_name="one")
