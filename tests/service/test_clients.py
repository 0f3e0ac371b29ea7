"""The service with clients that know nothing of Cofferdam: the SDK of MCP, and schemathesis."""

import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client
from testing.service import Service
from testing.support import until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--isolation", "clean", "--persistent-shell") as started:
        yield started


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_the_sdk_of_mcp(service, mode, revision):
    key = service.add_key(mode)
    async with Client(f"{service.url}/k/{key}/mcp", mode=mode) as client:
        assert client.protocol_version == revision
        assert "python_execute" in [tool.name for tool in (await client.list_tools()).tools]

        async def bash(command, **more):
            return (await client.call_tool("bash_execute", {"command": command, **more})).structured_content

        assert (await bash("cat f"))["exitCode"] == 1
        await client.call_tool("write_file", {"path": "f", "content": "one"})
        assert (await bash("cat f"))["stdout"] == "one"
        assert "42" in (await client.call_tool("python_execute", {"code": "6 * 7"})).content[0].text

        # The next call waits for the shell, so it ends in time only if this one was stopped.
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: bash("touch began; sleep 119", timeout_ms=120_000))
            while (await bash("ls began", shell_id="other"))["exitCode"] != 0:
                pass
            group.cancel_scope.cancel()
        with anyio.fail_after(100):
            assert (await bash("true"))["exitCode"] == 0
    service.manage_keys("revoke", key)
    same_tenant = service.add_key(mode)
    until(lambda: service.gauge("runs_running", same_tenant) == 0)


def test_the_statuses_of_mcp(service):
    def status(method, headers, revision="2026-07-28", **more):
        meta = {"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta}} | more
        usual = {"MCP-Protocol-Version": revision, "Mcp-Method": method}
        answer = service.http("POST", "/mcp", body, headers=usual | headers)
        error = answer.json.get("error")
        return answer.status, error["code"] if isinstance(error, dict) else None

    assert status("tools/list", {}) == (200, None)
    assert status("tools/list", {"Mcp-Method": "ping"}) == (400, -32020)
    assert status("tools/list", {"MCP-Protocol-Version": "2025-06-18"}) == (400, -32020)
    assert status("tools/list", {}, revision="2099-01-01") == (400, -32022)
    assert status("tools/list", {"Origin": "http://example.invalid"}) == (403, None)
    assert status("none", {}) == (404, -32601)
    assert status("none", {}, revision="2025-06-18", params={}) == (200, -32601)
    assert service.http("POST", "/mcp", b"{").status == 400
    assert service.http("POST", "/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"}).status == 202
    assert service.http("GET", "/mcp").status == 405


def test_schemathesis_finds_nothing(tmp_path):
    with Service(tmp_path, "--isolation", "clean", "--engine", "oci") as service:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
        options = "--checks all --max-examples 40 --seed 1 --request-timeout 100 --no-color --suppress-health-check all"
        done = subprocess.run(
            [*command, "--header", f"Authorization: Bearer {service.key}", *options.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert service.gauge('runs_total{status="exited"}') > 10
