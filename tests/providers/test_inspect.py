"""Inspect's own `self_check` suite, real evaluations with its mock model, and what those leave out."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandbox,
)
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from testing.support import containers_of, docker, until

from cofferdam.providers.inspect_ai import CofferdamConfig, CofferdamSandboxEnvironment, _runners


async def open_environment(config=None):
    return (await CofferdamSandboxEnvironment.sample_init("test", config, {}))["default"]


@pytest.fixture(scope="module")
def shared():
    return []


@pytest.fixture
async def sandbox_env(shared):
    if not shared:
        shared.append(await open_environment())
    return shared[0]


async def test_limits_and_faults_become_inspect_s_errors(sandbox_env):
    with pytest.raises(OutputLimitExceededError) as caught:
        await sandbox_env.exec(["seq", "3000000"])
    assert caught.value.truncated_output.endswith("\n3000000\n")
    assert "bytes of output left out" in caught.value.truncated_output
    with pytest.raises(SandboxTimeoutError) as caught:
        await sandbox_env.exec(["sh", "-c", "echo so far; sleep 100"], timeout=1)
    assert (caught.value.truncated_output, caught.value.reason) == ("so far\n", "command")
    result = await sandbox_env.exec(["ls"], cwd="/home/user", user="root")
    assert (result.success, "/home/user" in result.stderr) == (False, True)
    assert (await sandbox_env.exec(["no-such-program"])).returncode == 127


async def test_files_that_cannot_be_replaced_are_written_in_place(sandbox_env):
    await sandbox_env.exec(["sh", "-c", "touch /opt/open; chmod 666 /opt/open"], user="root")
    for path, user in [("/opt/open", None), ("/etc/hosts", "root")]:
        await sandbox_env.write_file(path, "127.0.0.1 localhost\n", user=user)
        assert await sandbox_env.read_file(path) == "127.0.0.1 localhost\n"
    assert "surrogates" in (await sandbox_env.exec(["echo", "\ud83d"])).stderr


async def test_the_default_user_is_the_image_s_and_has_no_privileges(sandbox_env):
    script = "id -un; echo ~; grep CapEff /proc/self/status; ls /sys/class/net"
    result = await sandbox_env.exec(["sh", "-c", script])
    assert result.stdout.split() == ["agent", "/home/agent", "CapEff:", "0" * 16, "lo"]


async def test_a_configuration_can_forbid_root_and_set_limits():
    environment = await open_environment(CofferdamConfig(allow_root=False, settings={"memory": "64m"}))
    with pytest.raises(SandboxUserUnsupportedError):
        await environment.exec(["id"], user="root")
    with pytest.raises(SandboxUserUnsupportedError):
        await environment.read_file("/etc/shadow", user="root")
    result = await environment.exec(["python3", "-c", "x = b'x' * 2**28"])
    assert (result.returncode, "out of memory" in result.stderr) == (137, True)
    await environment.sandbox.close()
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])
    with pytest.raises(ValueError, match="no compose file"):
        await open_environment("compose.yaml")


def scripted_model(messages, *_):
    """Runs the sample's input with the bash tool, and then stops."""
    if messages[-1].role == "user":
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": messages[-1].text})
    else:
        output = ModelOutput.from_content("mockllm", "done")
    output.usage = ModelUsage()
    return output


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        result = await sandbox().exec(["cat", "answer"])
        return Score(value=float(result.stdout.strip() == target.text), answer=result.stdout + result.stderr)

    return score


def evaluate(samples, spec, folder):
    task = Task(samples, solver=[use_tools(bash(timeout=2)), generate()], scorer=answer_file(), sandbox=spec)
    model = get_model("mockllm/model", custom_outputs=scripted_model)
    [log] = eval(task, model=model, log_dir=str(folder), display="none")
    assert log.status == "success", log.error
    return log


def open_sandboxes():
    return asyncio.run(_runners.get({}).stats())["running"]


def test_an_evaluation_gets_its_scores(tmp_path):
    before = open_sandboxes()
    samples = [
        Sample("jq add numbers >answer", target="42", files={"numbers": "[1, 2, 39]"}),
        Sample("cp seed answer", target="7", setup="#!/bin/sh\necho 7 >seed"),
        Sample("cp seed answer", target="7"),
        Sample("sleep 100; echo 1 >answer", target="1"),
    ]
    log = evaluate(samples, "cofferdam", tmp_path)
    assert [sample.scores["answer_file"].value for sample in log.samples] == [1, 1, 0, 0]
    assert log.results.scores[0].metrics["accuracy"].value == 0.5
    assert log.samples[3].messages[2].error.type == "timeout"
    assert open_sandboxes() == before


def test_a_dockerfile_and_an_image_as_configuration(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM cofferdam-sandbox:latest\nUSER root\nWORKDIR /task\nCOPY fact .\n")
    (tmp_path / "fact").write_text("built")
    samples = [Sample("echo $(cat fact) $(whoami) $PWD >answer", target="built root /task")]
    before = set(docker("images", "cofferdam-inspect", "--format={{.Repository}}:{{.Tag}}").split())
    logs = [evaluate(samples, ("cofferdam", str(tmp_path / "Dockerfile")), tmp_path / "logs")]
    [image] = set(docker("images", "cofferdam-inspect", "--format={{.Repository}}:{{.Tag}}").split()) - before
    try:
        logs.append(evaluate(samples, ("cofferdam", image), tmp_path / "logs"))
        config = CofferdamConfig(image=image, settings={"pids": 50})
        logs.append(evaluate(samples, SandboxEnvironmentSpec("cofferdam", config), tmp_path / "logs"))
    finally:
        docker("rmi", "--force", image)
    assert [log.results.scores[0].metrics["accuracy"].value for log in logs] == [1, 1, 1]
    assert read_eval_log(logs[2].location).eval.sandbox.config == config


def test_an_interrupted_evaluation_leaves_no_container(tmp_path):
    """The task does not import the provider, so this also shows that the entry point selects it."""
    (tmp_path / "task.py").write_text("""
import os
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def wait():
    async def solve(state, generate):
        await sandbox().exec(["true"])
        from cofferdam.providers.inspect_ai import _runners
        with open(os.environ["STARTED"], "a") as started:
            print(_runners.get({}).pid, file=started)
        await sandbox().exec(["sleep", "1000"])
    return solve

@task
def waiting():
    return Task([Sample("a"), Sample("b")], solver=wait(), sandbox="cofferdam")
""")
    started = tmp_path / "started"
    started.touch()
    with subprocess.Popen(
        [sys.executable, "-m", "inspect_ai._cli.main", "eval", "task.py", "--model=mockllm/model", "--display=none"],
        cwd=tmp_path,
        env=os.environ | {"STARTED": str(started)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        until(lambda: len(started.read_text().split()) == 2 or process.poll() is not None)
        program = started.read_text().split()[0]
        assert len(containers_of(program)) >= 2
        os.killpg(process.pid, signal.SIGINT)
    assert containers_of(program) == []
    assert read_eval_log(str(next((tmp_path / "logs").iterdir()))).status == "cancelled"
