"""The tools of `cofferdam mcp`, as a model meets them through the official SDK's client."""

import contextlib
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from cofferdam._program import find_program

SAMPLE_POLICY = Path(__file__).parents[2] / "policies/sample.json"
BOTH_HANDSHAKES = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def work():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


@contextlib.asynccontextmanager
async def connected(*options, **settings):
    arguments = ["mcp", "--isolation", "reuse", "--probe-timeout", "30s", *map(str, options)]
    server = StdioServerParameters(command=str(find_program()), args=arguments, env=dict(os.environ))
    async with Client(server, **settings) as client:
        yield client


async def call(client, tool, **arguments):
    """Returns the answer of a call that must succeed. The SDK checks it against the tool's output schema."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content


async def bash(client, command, **arguments):
    return await call(client, "bash_execute", command=command, **arguments)


async def tools_of(*options):
    async with connected(*options) as client:
        return {tool.name: tool for tool in (await client.list_tools()).tools}


async def test_colours_and_redrawn_lines_leave_the_budget_to_the_text():
    script = r"""echo first; for i in {1..3000}; do printf '\r\e[K\e[32m%s%%\e[0m' $i; done; printf '\nlast\n'"""
    async with connected("--tool-budget", "512") as client:
        assert (await bash(client, script))["stdout"] == "first\n3000%\nlast"


@BOTH_HANDSHAKES
async def test_python_gives_text_and_pictures_and_keeps_its_variables(mode):
    async with connected("--persistent-shell", "--image", "cofferdam-data", "--timeout", "2m", mode=mode) as client:
        await call(client, "write_file", path="data.csv", content="price\n3\n4\n")
        await call(client, "python_execute", code="import pandas as pd; table = pd.read_csv('data.csv')")
        result = await client.call_tool("python_execute", {"code": "print('a'); table.plot(); int(table.price.sum())"})
        text, picture = result.content
        assert (picture.type, picture.mime_type, picture.data[:6]) == ("image", "image/png", "iVBORw")
        answer = result.structured_content
        assert (answer["stdout"], answer["output"].split("\n")[0], answer["pictures"]) == ("a", "7", 1)
        assert "iVBORw" not in text.text

        late = await client.call_tool("python_execute", {"code": "while True: pass", "timeout_ms": 1000})
        assert (late.is_error, late.content[0].text.split("\n")[0]) == (True, "Execution timed out after 1000ms.")
        assert (await call(client, "python_execute", code="len(table)"))["output"] == "2"
        elsewhere = await call(client, "python_execute", code="table", shell_id="new")
        assert (elsewhere["exitCode"], elsewhere["exception"].splitlines()[-1][:9]) == (1, "NameError")


async def test_python_without_a_persistent_shell_keeps_only_the_workspace(work):
    async with connected("--workspace", work) as client:
        assert (await call(client, "python_execute", code="x = open('f', 'w').write('ab'); x"))["output"] == "2"
        assert (await call(client, "python_execute", code="open('f').read(), 'x' in dir()"))[
            "output"
        ] == "('ab', False)"
        source = "import csv, gzip\nrows = csv.writer(open('g', 'w'))\nrows.writerow([1])\n"
        await call(client, "python_execute", code=source + "packed = gzip.open('h', 'wt')\npacked.write('2')")
    assert ((work / "g").read_text(), gzip.decompress((work / "h").read_bytes())) == ("1\n", b"2")
    assert "python_execute" not in await tools_of("--no-python")


async def test_an_edit_keeps_line_ends_and_hard_links(work):
    async with connected("--workspace", work) as client:
        await bash(client, r"printf 'one\r\ntwo\r\nthree\r\n' >a; ln a b")
        await call(client, "edit_file", path="a", old_string="one\ntwo", new_string="1\n2")
        await call(client, "edit_file", path="b", old_string="three", new_string="3\n4")
    assert (work / "a").read_bytes() == b"1\r\n2\r\n3\r\n4\r\n"
    assert (work / "a").samefile(work / "b")


async def test_file_tools_say_where_a_relative_path_started():
    async with connected("--persistent-shell") as client:
        await bash(client, "echo top >f; mkdir d; cd d; touch inner")
        answer = await call(client, "read_file", path="f")
        assert (answer["content"], answer["relativeTo"]) == ("top\n", "/home/agent/workspace")
        missing = (await client.call_tool("read_file", {"path": "inner"})).content[0].text
        assert "starts at /home/agent/workspace, and not at the shell's directory" in missing


async def test_a_conversation_can_have_its_own_shell():
    async with connected("--persistent-shell") as client:
        mine = (await bash(client, "cd /tmp; A=mine", shell_id="new"))["shellId"]
        assert (await bash(client, "echo $A$PWD", shell_id=mine))["stdout"] == "mine/tmp"
        for other in ({}, {"shell_id": "new"}):
            assert (await bash(client, "echo $A$PWD", **other))["stdout"] == "/home/agent/workspace"


async def test_quoted_numbers_and_booleans_are_read_as_meant(work):
    async with connected("--workspace", work) as client:
        await bash(client, "echo aXaXa >f", timeout_ms="20000")
        edit = {"path": "f", "old_string": "X", "new_string": "-"}
        assert (await client.call_tool("edit_file", {**edit, "replace_all": "false"})).is_error
        assert await call(client, "edit_file", **edit, replace_all="True") == {"replacements": 2}
        assert (await call(client, "read_file", path="f", offset=" 1", length="4"))["content"] == "-a-a"


async def test_a_refusal_says_how_to_go_on():
    async with connected("--policy", SAMPLE_POLICY) as client:
        assert "No approval can allow this" in (await bash(client, "sudo id"))["hint"]
        assert "tell the user what you want to run" in (await bash(client, "git push"))["hint"]
        assert "Write the command out" in (await bash(client, 'rm -rf "$x"'))["hint"]
        assert (await bash(client, 'echo "$(echo fine)"'))["stdout"] == "fine"


@BOTH_HANDSHAKES
async def test_the_user_approves_a_call_by_elicitation(mode):
    questions = []
    # Some clients accept a form by themselves, without filling it in.
    refusals = [("cancel", None), ("accept", {}), ("accept", {"approve": False})]
    replies = iter([("decline", None), ("accept", {"approve": True}), *refusals])

    async def answer(_context, params):
        questions.append(params.message)
        action, content = next(replies)
        return ElicitResult(action=action, content=content)

    arguments = {"command": "eval 'echo x >>runs'; wc -l <runs", "shell_id": "new"}
    options = ["--policy", SAMPLE_POLICY, "--persistent-shell"]
    async with connected(*options, mode=mode, elicitation_callback=answer) as client:
        declined = await client.call_tool("bash_execute", arguments)
        assert declined.is_error and "has declined it" in declined.content[0].text
        assert (await bash(client, **arguments))["stdout"] == "1"
        for _ in refusals:
            assert (await client.call_tool("bash_execute", arguments)).is_error
        assert (await bash(client, "sudo id"))["refused"] == "blocked"
    assert len(questions) == 5
    assert arguments["command"] in questions[0] and "cannot judge 'eval'" in questions[0]

    async with connected(*options, "--no-elicitation", mode=mode, elicitation_callback=answer) as client:
        assert (await bash(client, **arguments))["refused"] == "approval_required"


@BOTH_HANDSHAKES
async def test_a_call_that_needs_two_approvals_asks_for_each(mode, work):
    async def approve(_context, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={"approve": True})

    questions = []
    rule = {"command": [["open_sandbox", "python3"]], "decision": "require_approval"}
    (work / "policy").write_text(json.dumps({"version": 2, "default": "allow", "rules": [rule]}))
    async with connected("--policy", work / "policy", mode=mode, elicitation_callback=approve) as client:
        assert (await call(client, "python_execute", code="6 * 7"))["output"] == "42"
    assert ["open_sandbox" in question for question in questions] == [False, True]
    assert "token" not in questions[1]


async def test_tools_that_cannot_work_are_not_listed(work):
    for options in ([], ["--workspace", work, "--read-only"]):
        assert list(await tools_of(*options)) == ["bash_execute", "read_file", "python_execute"]
    for options in (["--workspace", work], ["--persistent-shell"]):
        assert list(await tools_of(*options, "--no-python")) == ["bash_execute", "read_file", "write_file", "edit_file"]


async def test_the_timeout_on_offer_suits_clients_and_follows_the_options():
    for options, default, most in (([], 30000, 55000), (["--timeout", "10m"], 600000, 600000)):
        timeout = (await tools_of(*options))["bash_execute"].input_schema["properties"]["timeout_ms"]
        assert timeout["default"] == default and timeout["description"].endswith(f" to {most}.")
    async with connected("--tool-timeout", "1500ms") as client:
        late = await client.call_tool("bash_execute", {"command": "sleep 60", "timeout_ms": 90000})
        assert "timed out after 1500ms" in late.content[0].text and "shorter commands" in late.content[0].text


@BOTH_HANDSHAKES
async def test_there_are_instructions_annotations_output_schemas_and_progress(mode, work):
    async def on_progress(progress, _total, _message):
        reports.append(progress)
        if len(reports) == 2:
            (work / "seen").touch()

    reports = []
    async with connected("--workspace", work, mode=mode) as client:
        assert "bash_execute" in client.instructions
        tools = (await client.list_tools()).tools
        assert [tool.annotations.read_only_hint for tool in tools] == [False, True, False, False, False]
        assert not any(tool.annotations.open_world_hint for tool in tools)
        assert "exitCode" in tools[0].output_schema["required"] and all(tool.output_schema for tool in tools)
        arguments = {"command": "until [ -e seen ]; do sleep .05; done"}
        assert not (await client.call_tool("bash_execute", arguments, progress_callback=on_progress)).is_error
    assert reports[:2] == [1, 2]


async def test_the_engine_can_be_named_where_the_client_passes_no_environment(work):
    async with connected("--docker-host", f"unix://{work}/no.sock") as client:
        assert f"{work}/no.sock" in (await client.call_tool("bash_execute", {"command": "true"})).content[0].text


async def test_calls_beyond_the_queue_are_refused(work):
    async def wait_for_file():
        result = await client.call_tool("bash_execute", {"command": "until [ -e go ]; do sleep .05; done"})
        errors.append(result.is_error)
        if errors.count(True) == 7:
            (work / "go").touch()

    errors = []
    options = ["--persistent-shell", "--workspace", work, "--jobs", 1, "--max-queued", 2]
    async with connected(*options) as client, anyio.create_task_group() as calls:
        for _ in range(10):
            calls.start_soon(wait_for_file)
    assert errors == [True] * 7 + [False] * 3
