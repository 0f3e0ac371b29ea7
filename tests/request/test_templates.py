"""What a template means for the commands that really run."""

import json

import pytest
from testing.support import batch

import cofferdam


@pytest.mark.parametrize("refusal", [{"api_bridge": "none"}, {"allow_host": []}, {"token_scope": []}])
def test_a_command_that_asks_for_less_network_does_not_get_its_sandbox_s(runner, refusal):
    with runner.sandbox(api_bridge="http://127.0.0.1:9", allow_host=["a.test"], token_scope=["admin"]) as box:
        assert box.run("echo $COFFERDAM_API_TOKEN").stdout.strip()
        with pytest.raises(cofferdam.InvalidRequestError, match=f"another {next(iter(refusal))}"):
            box.run("echo $COFFERDAM_API_TOKEN", **refusal)


@pytest.mark.parametrize("isolation", ["clean", "reuse"])
@pytest.mark.parametrize("preload", [["json"], []])
def test_a_prewarm_with_a_preload_serves_python(isolation, preload):
    with cofferdam.Runner(isolation=isolation, preload=preload, tenant="a") as runner:
        assert runner.prewarm(2) == 2
        assert runner.python("print(1)").succeeded
        assert runner.stats()["containers_started"] == 2


def test_a_sandbox_s_label_reaches_the_records_of_all_its_operations(tmp_path):
    log = tmp_path / "log"
    with cofferdam.Runner(audit_log=log) as runner, runner.sandbox(label="chat-17") as box:
        box.run("true")
        box.run("true", shell="main")
        box.write_file("a", "")
        box.spawn("true").wait()
        box.run("true", label="own")
    labels = [json.loads(line)["label"] for line in log.read_text().splitlines()]
    assert labels == ["chat-17"] * 10 + ["own"] * 2 + ["chat-17"]


def test_a_sandbox_waits_for_the_snapshot_that_it_starts_from(image_name):
    lines = [
        {"sandbox": "a", "script": "sleep 1; echo made >/made", "user": "root", "writable_root": True},
        {"sandbox": "a", "snapshot": image_name},
        {"sandbox": "b", "script": "cat /made", "image": image_name},
    ]
    assert batch(lines, "--trust-requests")[2]["stdout"] == "made\n"
