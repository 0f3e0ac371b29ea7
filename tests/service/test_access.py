"""What a client of the service can reach: with no key, with another tenant's, and within its own key's bounds."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from testing.servers import ECHO
from testing.service import Service
from testing.support import SOURCE_FOLDER, until
from websockets.exceptions import InvalidStatus

VERBS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
METHODS = {
    name
    for source in (SOURCE_FOLDER / "src/serve").glob("*_methods.cpp")
    for name in re.findall(r'^        \{"([a-z_.]+)",', source.read_text(), re.MULTILINE)
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with Service(folder, "--store", folder / "store.db", "--audit-log", folder / "audit", "--verbose") as started:
        started.other_key = started.add_key("other")
        yield started
    logs = started.log.read_text() + (folder / "audit").read_text() + started.keys.read_text()
    assert '"acme"' in logs
    assert started.key not in logs and started.other_key not in logs


def test_every_route_but_the_probes_needs_a_key(service):
    documented = set(service.http("GET", "/openapi.json").json["paths"])
    assert {"/v1/run", "/run_code", "/healthz"} < documented
    others = {"/mcp", "/openapi.json", "/v1/rpc", "/v1/sandboxes/0/ports/80", "/", "/none", "/healthz/../metrics"}
    wrong_key = service.key[:-1] + "x"
    for path in documented - {"/healthz", "/readyz"} | others:
        for verb in VERBS:
            for prefix, key in (("", None), ("", wrong_key), (f"/k/{wrong_key}", None), ("/k/", None)):
                answer = service.http(verb, prefix + path, {"script": "true"}, key=key)
                assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), (verb, path)
    for path in ("/v1/rpc", "/v1/sandboxes/0/ports/80"):
        with pytest.raises(InvalidStatus, match="401"):
            service.websocket(path, key=None)
    stored_hash = json.loads(service.keys.read_text())["keys"][0]["sha256"]
    assert service.http("GET", "/v1/ping", key=stored_hash).status == 401
    assert [service.http("GET", path, key=None).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert service.http("GET", f"/k/{service.key}/v1/ping", key=None).json == "pong"


def test_no_method_and_no_route_reaches_another_tenants_work(service):
    with service.session() as owner, service.session(service.other_key) as stranger:
        opened = owner.call("sandbox.open")
        box = opened["sandbox"]
        owner.call("file.write", sandbox=box, path="secret", data="42")
        owner.call("sandbox.sync", sandbox=box)
        server = owner.call("spawn", sandbox=box, python=ECHO)["command"]
        owner.call("command.read_log", command=server)
        waiting = owner.send("run", sandbox=box, script="until test -e go; do sleep 0.05; done; cat secret")

        # Each field has what would name the owner's work, if handles or names were shared.
        values = {
            **{"sandbox": box, "command": server, "handle": box, "id": opened["id"], "tenant": "acme"},
            **{"new_tenant": "other", "snapshot": "s", "path": "secret", "data": "", "signal": 9, "port": 7000},
            **{"rows": 1, "columns": 1, "image": "stolen", "name": "stolen", "count": 1, "script": "cat secret"},
            **{"archive_base64": "A" * 2048, "defaults": {"tenant": "acme"}},
        }
        harmless = {"probe", "stats", "metrics", "release", "sandbox.list", "workspace.catalogue", "shutdown"}
        assert len(METHODS) > 50
        for method in sorted(METHODS, key=lambda name: name == "shutdown"):
            params = dict(values)
            # The refusal of an unknown field would prove nothing.
            while True:
                answer = stranger.answer(stranger.send(method, **params))
                message = answer.get("error", {}).get("message", "")
                if not (unknown := re.match(r"unknown field '(\w+)'", message)):
                    break
                del params[unknown[1]]
            if method in harmless:
                assert opened["id"] not in str(answer["result"]) and "acme" not in str(answer["result"])
            else:
                assert re.search("key|there is no (sandbox|command)|no open sandbox", message), (method, answer)
        stranger.call("cancel", id=waiting)

        assert service.http("GET", "/v1/sandboxes", key=service.other_key).json == {"sandboxes": []}
        assert [each["id"] for each in service.http("GET", "/v1/sandboxes").json["sandboxes"]] == [opened["id"]]
        with pytest.raises(InvalidStatus, match="404"):
            service.websocket(f"/v1/sandboxes/{opened['id']}/ports/7000", service.other_key)
        assert (service.gauge("runs_running", service.other_key), service.gauge("runs_running")) == (0, 1)
        assert service.run("cat secret", service.other_key, tenant="acme").status == 403
        assert service.run("cat secret", service.other_key).json["exit_code"] == 1
        code = {"language": "bash", "code": "cat secret", "tenant": "acme"}
        assert service.http("POST", "/run_code", code, key=service.other_key).json["status"] == "Failed"
        tool = {"name": "read_file", "arguments": {"path": "secret"}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
        assert service.http("POST", "/mcp", call, key=service.other_key).json["result"]["isError"]

        owner.call("file.write", sandbox=box, path="go", data="")
        assert owner.answer(waiting)["result"]["stdout"] == "42"


def test_no_key_names_a_folder_of_the_server(service, tmp_path):
    here = str(tmp_path)
    key = service.add_key("boss", "--operator", "--allow-root", "--allow-image", "*")
    settings = [
        {"workspace": here},
        {"mounts": {"/mnt": here}},
        {"copy_in": [{"from": here, "to": "."}]},
        {"copy_out": [{"from": "/etc/passwd", "to": here}]},
    ]
    with service.session(key) as session:
        box = session.call("sandbox.open")["sandbox"]
        for fields in settings:
            assert service.run("true", key, **fields).status == 403
            for method, more in [
                *[(name, {"script": "true"}) for name in ("run", "start")],
                ("spawn", {"script": "true", "sandbox": box}),
                ("sandbox.open", {}),
                ("prewarm", {"count": 1}),
            ]:
                assert session.error_code(method, **fields, **more) == "forbidden"
            assert session.error_code("initialize", defaults=fields) == "forbidden"
        for method, fields in [
            ("file.copy_in", {"sandbox": box, "path": ".", "from": here}),
            ("file.copy_out", {"sandbox": box, "path": "/etc/passwd", "to": here}),
            ("workspace.import", {"tenant": "boss", "from": here}),
            ("workspace.export", {"tenant": "boss", "to": here}),
            ("image.import", {"archive": here}),
            ("sandbox.forward", {"sandbox": box, "port": 80}),
        ]:
            assert session.error_code(method, **fields) == "forbidden"
        assert session.call("stats")["containers_started"] > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"memory": "2g"}, ["--memory", "2g"]),
        ({"cpus": 1.5}, ["--cpus", "1.5"]),
        ({"pids": "none"}, ["--pids", "none"]),
        ({"user": "root"}, ["--allow-root"]),
        ({"image": "cofferdam-judge"}, ["--allow-image", "cofferdam-j*"]),
        ({"allow_host": ["a.example.invalid"]}, ["--allow-host", "*.example.invalid"]),
    ],
)
def test_a_key_must_allow_what_goes_beyond_the_options(service, fields, options):
    refused = service.run("true", **fields)
    assert (refused.status, refused.json["error_code"]) == (403, "forbidden")
    assert next(iter(fields)) in refused.json["error"]
    assert service.run("true", service.add_key("wide", *options), **fields).json["succeeded"]


def test_a_keys_bounds_lower_the_defaults_on_every_route(service):
    key = service.add_key("small", "--timeout", "1s", "--memory", "64m")
    assert service.run("sleep 20", key).json["status"] == "timed_out"
    assert service.run("true", key, timeout_ms=1001).status == 403
    assert service.run("true", key, memory="65m").status == 403
    assert service.http("POST", "/run_code", {"language": "bash", "code": ""}, key=key).status == 403
    tool = {"name": "bash_execute", "arguments": {"command": "sleep 20", "timeout_ms": 30_000}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
    assert "timed out after 1000ms" in service.http("POST", "/mcp", call, key=key).body.decode()
    with service.session(key) as session:
        box = session.call("sandbox.open")["sandbox"]
        assert session.call("stats")["reserved_memory_bytes"] == 64 << 20
        assert session.error_code("run", sandbox=box, script="", timeout_ms=2000) == "forbidden"
        assert session.error_code("file.read", sandbox=box, path="a", user="root") == "forbidden"
        assert session.error_code("sandbox.open", lifetime_ms=10**9) == "forbidden"


def test_runs_queue_at_a_keys_limit_and_sandboxes_are_refused(service):
    key = service.add_key("few", "--max-runs", "1", "--max-sandboxes", "1")
    with service.session(key) as first, service.session(key) as second, ThreadPoolExecutor() as pool:
        box = first.call("sandbox.open")["sandbox"]
        assert second.error_code("sandbox.open", workspace_name="a") == "quota_exceeded"
        assert first.error_code("sandbox.fork", sandbox=box) == "quota_exceeded"
        first.call("sandbox.close", sandbox=box)
        second.call("sandbox.close", sandbox=second.call("sandbox.open")["sandbox"])

        held = first.call("start", script="sleep 100", workspace_name="a")["command"]
        assert service.run("true", key, queue_timeout_ms=50).status == 429
        queued = pool.submit(service.run, "echo late", key)
        until(lambda: service.gauge("runs_queued", key) == 1)
        assert service.run("true").json["succeeded"]
        first.call("release", handle=held)
        assert queued.result().json["stdout"] == "late\n"


def test_named_workspaces_are_counted_across_a_restart(tmp_path):
    with Service(tmp_path, "--store", tmp_path / "store.db") as service:
        key = service.add_key("acme", "--max-workspaces", "2")
        assert [service.run("touch f", key, workspace_name=name).status for name in "abca"] == [200, 200, 403, 200]
    with Service(tmp_path, "--store", tmp_path / "store.db") as service, service.session(key) as session:
        assert session.error_code("workspace.snapshot", tenant="acme", workspace_name="a", snapshot="s") == "forbidden"
        session.call("workspace.remove", tenant="acme", workspace_name="b")
        # The name of a call that has failed is soon free again.
        session.error_code("workspace.restore", tenant="acme", workspace_name="mistyped", snapshot="s")
        until(lambda: "result" in session.answer(session.send("initialize", defaults={"workspace_name": "d"})))
        session.call("run", script="touch f")
        session.call("workspace.remove", tenant="acme", workspace_name="d")
        session.call("workspace.snapshot", tenant="acme", workspace_name="a", snapshot="s")
        assert session.error_code("run", script="touch f") == "forbidden"


def test_a_key_cannot_use_a_sandbox_of_a_wider_one(service):
    narrow, twin = (service.add_key("mixed", "--timeout", "1m") for _ in range(2))
    for options in (["--allow-root"], ["--allow-image", "a"], ["--memory", "2g"], ["--allow-host", "a.invalid"], None):
        wide = service.add_key("mixed", *(["--timeout", "1m", *options] if options else []))
        with service.session(wide) as wider, service.session(narrow) as narrower:
            opened = wider.call("sandbox.open")
            assert narrower.error_code("sandbox.attach", id=opened["id"]) == "forbidden"
            with pytest.raises(InvalidStatus, match="403"):
                service.websocket(f"/v1/sandboxes/{opened['id']}/ports/80", narrow)
            opened = narrower.call("sandbox.open", workspace_name="other")
            with service.session(twin) as same:
                assert wider.call("sandbox.attach", id=opened["id"]) and same.call("sandbox.attach", id=opened["id"])


def test_a_tenant_cannot_take_every_place(tmp_path):
    with Service(tmp_path, "--jobs", "4", "--isolation", "clean") as service, service.session() as greedy:
        quiet = service.add_key("quiet")
        assert service.http("GET", "/v1/ping", key=quiet).status == 200
        for _ in range(6):
            greedy.send("run", script="sleep 200", timeout_ms=200_000)
        until(lambda: (service.gauge("runs_running"), service.gauge("runs_queued")) == (3, 3))
        last = [greedy.send("run", script="") for _ in range(5000)][-1]
        assert greedy.answer(last)["error"]["data"]["error_code"] == "queue_full"
        assert service.run("echo in", quiet).json["stdout"] == "in\n"
