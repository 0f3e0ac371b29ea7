"""Drives `cofferdam mcp` with the official SDK's client. usage: sdk_client.py MODE ARGUMENT..."""

import os
import sys

import anyio
from mcp import Client, StdioServerParameters


async def main(mode, arguments):
    server = StdioServerParameters(command="cofferdam", args=["mcp", *arguments], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        print(client.protocol_version)

        async def bash(command, **more):
            return await client.call_tool("bash_execute", {"command": command, **more})

        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [
            "bash_execute",
            "read_file",
            "write_file",
            "edit_file",
            "python_execute",
        ]
        schema = tools[0].input_schema
        assert list(schema["properties"])[:2] == ["command", "timeout_ms"]
        assert schema["required"] == ["command"] and schema["additionalProperties"] is False

        done = await bash("echo x >>turns; wc -l <turns")
        assert not done.is_error and done.structured_content["exitCode"] == 0
        print(done.structured_content["stdout"])

        await client.call_tool("write_file", {"path": "f", "content": "one"})
        await client.call_tool("edit_file", {"path": "f", "old_string": "ne", "new_string": "ther"})
        assert (await client.call_tool("read_file", {"path": "f"})).structured_content["content"] == "other"

        await bash("A=kept")
        persisted = (await bash("echo $A")).structured_content["stdout"] == "kept"
        assert persisted == ("--persistent-shell" in arguments)

        late = await bash("echo early; sleep 60", timeout_ms=1000)
        assert late.is_error and late.content[0].text.startswith("Execution timed out after 1000ms.")
        assert (await bash("ls", verbose=True)).is_error
        assert (await bash("sudo ls")).structured_content["exitCode"] == 126

        # The next call waits for the workspace or the shell, so it ends in time only if this one was stopped.
        with anyio.move_on_after(1):
            await bash("sleep 110", timeout_ms=120_000)
        with anyio.fail_after(60):
            assert (await bash("true")).structured_content["exitCode"] == 0


anyio.run(main, sys.argv[1], sys.argv[2:])
