"""mini-swe-agent with a scripted model, on an image in the shape of a SWE-bench task."""

import json
import os
import subprocess
import sys
import uuid

import pytest
from testing.support import SOURCE_FOLDER, docker

os.environ["MSWEA_SILENT_STARTUP"] = "1"

from minisweagent.environments import get_environment  # noqa: E402
from minisweagent.models.test_models import make_output  # noqa: E402

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="module")
def image(packages):
    name = f"cofferdam-test:{uuid.uuid4().hex}"
    subprocess.run([SOURCE_FOLDER / "examples/task_image/prepare.sh", name, packages], check=True)
    yield name
    docker("rmi", "--force", name)


def resolves(runner, image, packages, patch):
    """Grades as SWE-bench does: applies the patch in a new container, and runs the task's test."""
    script = (
        "source ~/.bashrc; dpkg -i /p/*.deb && pip install -q --no-index /p/*.whl && git apply && python -m unittest"
    )
    settings = {"image": image, "as_built": True, "isolation": "fresh", "timeout": 200}
    result = runner.run(script, stdin=patch, copy_in=[(packages, "/p")], **settings)
    assert "Ran 1 test" in result.stderr
    return result.succeeded


@pytest.mark.parametrize(("fix", "resolved"), [("(1 - discount)", True), ("(1 + discount)", False)])
def test_the_swe_bench_runner_gets_its_score(runner, image, packages, tmp_path, fix, resolved):
    (tmp_path / "tasks").mkdir()
    task = {"instance_id": "prices-1", "image_name": image, "problem_statement": "The discount is wrong."}
    (tmp_path / "tasks/test.jsonl").write_text(json.dumps(task))
    commands = [
        "whoami; pwd; command -v python; ls /sys/class/net",
        f"sed -i 's/\\* discount/* {fix}/' prices.py",
        SUBMIT,
    ]
    model = {"model_class": "deterministic", "outputs": [make_output("", [{"command": text}], 0) for text in commands]}
    (tmp_path / "model.yaml").write_text(json.dumps({"model": model}))
    subprocess.run(
        [sys.executable, "-m", "cofferdam.providers.mini_swe_agent", "--subset=tasks", "--split=test", "--output=out"]
        + ["--config=swebench.yaml", "--config=model.yaml"],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "LITELLM_LOCAL_MODEL_COST_MAP": "true"},
        check=True,
    )
    trajectory = json.loads((tmp_path / "out/prices-1/prices-1.traj.json").read_text())
    assert trajectory["info"]["exit_status"] == "Submitted"
    assert trajectory["info"]["config"]["environment_type"].endswith(".CofferdamEnvironment")
    assert "root\n/testbed\n/opt/testbed/bin/python\nlo\n" in trajectory["messages"][3]["content"]
    patch = json.loads((tmp_path / "out/preds.json").read_text())["prices-1"]["model_patch"]
    assert resolves(runner, image, packages, patch) == resolved


def test_observations(image, monkeypatch):
    monkeypatch.setenv("PASSED", "host")
    environment = get_environment(
        {
            "environment_class": "cofferdam.providers.mini_swe_agent.CofferdamEnvironment",
            "image": image,
            "cwd": "/made/here",
            "forward_env": ["PASSED", "UNSET"],
            "settings": {"output_limit": 100, "api_bridge": "http://api.test", "api_headers": {"Key": "secret"}},
        }
    )
    observed = environment.execute({"command": "echo $PASSED; pwd >&2; exit 3"})
    assert observed == {"output": "host\n/made/here\n", "returncode": 3, "exception_info": ""}
    late = environment.execute({"command": "echo so far; sleep 100"}, timeout=2)
    assert (late["output"], late["returncode"], "timed out" in late["exception_info"]) == ("so far\n", -1, True)
    assert "/gone" in environment.execute({"command": "ls"}, cwd="/gone")["exception_info"]
    assert environment.execute({"command": SUBMIT + "; false"})["returncode"] == 1
    assert "too large" in environment.execute({"command": SUBMIT + "; seq 100"}, cwd="/testbed")["exception_info"]
    assert "secret" not in json.dumps(environment.serialize())
    environment.cleanup()
