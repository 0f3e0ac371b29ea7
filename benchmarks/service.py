"""One round of calls through a service on the loopback: SandboxFusion's route, `connect`, a flood, and idle clients.

With HUMANEVAL set to the path of HumanEval.jsonl.gz, the programs are its solutions with their tests.
"""

import contextlib
import gzip
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exercises import EXERCISES
from sampling import HOST_PYTHON, compare, measure, on_host

import cofferdam

PROGRAM = os.environ["COFFERDAM_PROGRAM"]
IDLE_CLIENTS = 1000


class Service:
    def __init__(self, stack: contextlib.ExitStack, *options: str | Path) -> None:
        self.keys = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "keys.json"
        self.key = self.add_key("quiet")
        command = [PROGRAM, "serve", "--listen", "127.0.0.1:0", "--keys", self.keys, *options]
        self.process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        stack.callback(self.process.terminate)
        assert self.process.stdout
        self.url = self.process.stdout.readline().decode().strip()
        self.port = int(self.url.rpartition(":")[2])

    def add_key(self, tenant: str) -> str:
        return on_host(PROGRAM, "key", "add", "--keys", self.keys, "--tenant", tenant).decode().strip()

    def call(self, method: str, path: str, body: object = None, key: str = "") -> bytes:
        """Uses a new connection, as verl does."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, f"/k/{key or self.key}{path}", json.dumps(body).encode() if body else None)
            return connection.getresponse().read()

    def run_code(self, code: str) -> bool:
        body = {"language": "python", "code": code, "memory_limit_MB": 1024}
        return bool(json.loads(self.call("POST", "/run_code", body))["status"] == "Success")

    def memory_kib(self) -> int:
        return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])


def load_programs() -> list[str]:
    if path := os.environ.get("HUMANEVAL"):
        with gzip.open(path) as lines:
            tasks = list(map(json.loads, lines))
        return [f"{t['prompt']}{t['canonical_solution']}\n{t['test']}\ncheck({t['entry_point']})\n" for t in tasks]
    return (EXERCISES * 164)[:164]


def measure_programs(service: Service) -> None:
    programs = load_programs()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(8) as pool:
        files = [Path(folder, f"{number}.py") for number in range(len(programs))]
        for file, program in zip(files, programs, strict=True):
            file.write_text(program)
        methods: dict[str, Callable[[int], object]] = {
            "python3 on the host": lambda _: list(pool.map(lambda file: on_host(HOST_PYTHON, file), files)),
            "/run_code": lambda _: all(pool.map(service.run_code, programs)),
        }
        compare("164 programs, 8 at once", 3, methods)


def measure_connect(service: Service) -> None:
    with contextlib.ExitStack() as stack:
        runners = {
            "Runner": stack.enter_context(cofferdam.Runner(isolation="clean")),
            "connect": stack.enter_context(cofferdam.connect(service.url, key=service.key, isolation="clean")),
        }
        boxes = {name: stack.enter_context(runner.sandbox()) for name, runner in runners.items()}

        def caller(target: cofferdam.Runner | cofferdam.Sandbox) -> Callable[[int], object]:
            return lambda _: target.run("true").succeeded

        def copier(box: cofferdam.Sandbox) -> Callable[[int], object]:
            data = os.urandom(32 << 20)

            def copy(_: int) -> bool:
                box.write_file("data", data)
                return len(box.read_file("data")) == len(data)

            return copy

        compare("A run under clean", 100, {name: caller(runner) for name, runner in runners.items()})
        compare("A command in a sandbox", 100, {name: caller(box) for name, box in boxes.items()})
        compare("32 MiB into a sandbox and back", 2, {name: copier(box) for name, box in boxes.items()})


@contextlib.contextmanager
def flood(service: Service, key: str, path: str, body: object) -> Iterator[None]:
    command = [sys.executable, str(Path(__file__).with_name("flood.py")), str(service.port), f"/k/{key}{path}"]
    with subprocess.Popen([*command, json.dumps(body)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            time.sleep(1)
            yield
            assert process.poll() is None
        finally:
            process.kill()
    while b"runs_queued 0" not in service.call("GET", "/metrics", key=key):
        time.sleep(0.1)


def measure_flood(service: Service) -> None:
    key = service.add_key("flood")
    script = {"script": "true", "isolation": "clean"}
    code = {"language": "python", "code": "print(1)", "memory_limit_MB": 1024}
    for path, body in (("/v1/run", script), ("/run_code", code)):

        def call(_: int, path: str = path, body: object = body) -> bool:
            return bool(re.search(rb'"succeeded":true|"Success"', service.call("POST", path, body)))

        measure(f"A quiet tenant's {path}", "alone", 100, call)
        with flood(service, key, path, body):
            measure(f"A quiet tenant's {path}", "beside 256 connections", 100, call)


def measure_idle(name: str, tls: bool) -> None:
    """Prints KiB for each connection, in place of a time."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        certificate, private = folder / "certificate", folder / "private"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
        on_host(*command.split(), "-out", certificate, "-keyout", private)
        service = Service(stack, *(["--tls-cert", str(certificate), "--tls-key", str(private)] if tls else []))
        trust = ssl.create_default_context(cafile=certificate)
        handshake = (
            f"GET /k/{service.key}/v1/rpc HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        call = b'{"jsonrpc":"2.0","id":1,"method":"initialize"}'
        for number in range(IDLE_CLIENTS + 1):
            client = socket.create_connection(("127.0.0.1", service.port))
            client = stack.enter_context(trust.wrap_socket(client, server_hostname="127.0.0.1") if tls else client)
            for message, expected in (
                (handshake.encode(), b" 101 "),
                (bytes([0x81, 0x80 + len(call), 0, 0, 0, 0]) + call, b"result"),
            ):
                client.sendall(message)
                assert expected in client.recv(4096)
            if number == 0:
                before = service.memory_kib()
        print("KiB", name, (service.memory_kib() - before) / IDLE_CLIENTS, sep="\t")


with contextlib.ExitStack() as opened:
    shared = Service(opened)
    measure_programs(shared)
    measure_connect(shared)
    measure_flood(shared)
measure_idle("an idle WebSocket", tls=False)
measure_idle("an idle WebSocket with TLS", tls=True)
