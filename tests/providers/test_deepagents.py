"""langchain-tests' suite for sandbox backends, a real agent with a scripted model, and what those leave out."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

import cofferdam
from cofferdam.providers.deepagents import CofferdamSandbox


@pytest.fixture(scope="module")
def backend():
    with CofferdamSandbox() as opened:
        yield opened


class TestStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, backend):
        return backend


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
