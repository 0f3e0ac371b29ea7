"""langchain-tests' suite for sandbox backends, a real agent with a scripted model, and what those leave out."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends.protocol import ExecuteResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

import cofferdam
from cofferdam.providers.deepagents import CofferdamSandbox

ABSOLUTE = "it expects relative paths; deepagents returns absolute ones, which its permission rules rely on"
BASE_CLASS_FAILURES = {
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
    "test_glob_with_directories": "it expects folders among the matches; deepagents' glob returns only files",
    "test_write_existing_file_fails": "it expects an error; deepagents' write, and its agent's tool, overwrite",
}


@pytest.fixture(scope="module")
def backend():
    with CofferdamSandbox() as opened:
        yield opened


class TestStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, backend):
        return backend

    @pytest.fixture(autouse=True)
    def expect_the_base_class_s_failures(self, request):
        if reason := BASE_CLASS_FAILURES.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


class PlainBackend(BaseSandbox):
    """The base class with nothing of Cofferdam. It runs the suite's own commands on the host."""

    id = "plain"
    download_files = None

    def execute(self, command, *, timeout=None):
        done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return ExecuteResponse(done.stdout, done.returncode)

    def upload_files(self, files):
        for path, content in files:
            Path(path).write_bytes(content)
        return [FileUploadResponse(path) for path, _ in files]


def test_the_base_class_alone_fails_those_checks_too(tmp_path):
    suite = TestStandardSuite()
    suite.test_glob_recursive_pattern(PlainBackend(), str(tmp_path))
    for name in BASE_CLASS_FAILURES:
        with pytest.raises(AssertionError):
            getattr(suite, name)(PlainBackend(), str(tmp_path / name))


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_an_agent_writes_finds_edits_and_runs(backend):
    steps = [
        ("write_file", {"file_path": "/tmp/app/a.py", "content": "print(1)"}),
        ("write_file", {"file_path": "/tmp/app/a.py", "content": "print(6*6)"}),
        ("glob", {"pattern": "*.py", "path": "/tmp/app"}),
        ("edit_file", {"file_path": "/tmp/app/a.py", "old_string": "*6", "new_string": "*7"}),
        ("execute", {"command": "python /tmp/app/a.py"}),
    ]
    script = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(args)}]) for name, args in steps]
    agent = create_deep_agent(ScriptedModel(messages=iter([*script, AIMessage("done")])), backend=backend)
    answers = [message for message in agent.invoke({"messages": "go"})["messages"] if message.type == "tool"]
    assert [answer.status for answer in answers] == ["success"] * 5
    assert "/tmp/app/a.py" in answers[2].text
    assert answers[4].text.startswith("42\n")


def test_the_model_is_told_how_a_command_ended(runner):
    with CofferdamSandbox(runner, output_limit=100, isolation="fresh") as backend:
        assert backend.execute("echo a; echo b >&2; echo c", timeout=0).output == "a\nb\nc\n"
        late = backend.execute("echo so far; sleep 100", timeout=1)
        assert (late.exit_code, late.output.startswith("so far\n"), "timed out" in late.output) == (124, True, True)
        long = backend.execute("seq 1000")
        assert (long.truncated, "[3793 bytes of output left out]" in long.output) == (True, True)
        assert backend.execute("a\0b").output.startswith("Error: ")
    with pytest.raises(cofferdam.CofferdamError, match="closed"):
        backend.execute("true")


async def test_cancelling_a_task_kills_its_command(backend):
    task = asyncio.create_task(backend.aexecute("sleep 1000", timeout=1000))
    while (await backend.aexecute("pgrep -x sleep")).exit_code != 0:
        pass
    task.cancel()
    while (await backend.aexecute("pgrep -x sleep")).exit_code == 0:
        pass
    assert task.cancelled()
