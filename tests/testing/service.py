"""A `cofferdam serve --listen` on the loopback, and a plain HTTP client for it."""

import contextlib
import http.client
import itertools
import json
import os
import socket
import subprocess
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

import websockets.sync.client

from cofferdam._program import find_program


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def make_certificate(folder):
    """Returns the files of a certificate for 127.0.0.1 and of its key."""
    certificate, key = folder / "certificate.pem", folder / "private.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return certificate, key


class Session:
    """A client of /v1/rpc that speaks only JSON, in text messages."""

    def __init__(self, websocket):
        self.websocket = websocket
        self.ids = itertools.count(1)
        self.early = {}

    def send(self, method, **params):
        number = next(self.ids)
        self.websocket.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}, indent=1))
        return number

    def answer(self, number):
        """The number None stands for a notification."""
        while number not in self.early:
            message = json.loads(self.websocket.recv(100))
            self.early[message.get("id")] = message
        return self.early.pop(number)

    def call(self, method, **params):
        answer = self.answer(self.send(method, **params))
        assert "error" not in answer, answer
        return answer["result"]

    def error_code(self, method, **params):
        return self.answer(self.send(method, **params))["error"].get("data", {}).get("error_code")


class Service:
    """Services in one folder share their file of keys. `key` is a new one of the tenant "acme"."""

    def __init__(self, folder, *options, listen="127.0.0.1:0"):
        self.keys = folder / "keys.json"
        self.key = self.add_key("acme")
        self.log = folder / f"service-{uuid.uuid4().hex}.log"
        command = [find_program(), "serve", "--listen", listen, "--keys", self.keys, *options]
        if "--engine" not in options and (engine := os.environ.get("COFFERDAM_TEST_ENGINE")) in ("oci", "docker-api"):
            command += ["--engine", engine]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url, self.log.read_text()
        self.address = (urlsplit(self.url).hostname, urlsplit(self.url).port)

    def manage_keys(self, verb, *options):
        return subprocess.check_output([find_program(), "key", verb, "--keys", self.keys, *options], text=True).strip()

    def add_key(self, tenant, *options):
        return self.manage_keys("add", "--tenant", tenant, *options)

    def socket(self):
        return socket.create_connection(self.address, timeout=100)

    def http(self, method, path, body=None, *, key=..., headers=None):
        """Makes one request, by default with `self.key`. A body that is not bytes is sent as JSON."""
        key = self.key if key is ... else key
        fields = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = http.client.HTTPConnection(*self.address, timeout=200)
        try:
            connection.request(method, path, data, fields | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def websocket(self, path, key=..., **options):
        key = self.key if key is ... else key
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = "ws" + self.url.removeprefix("http") + path
        return websockets.sync.client.connect(
            url, additional_headers=headers, max_size=None, proxy=None, open_timeout=100, ping_interval=None, **options
        )

    @contextlib.contextmanager
    def session(self, key=..., **options):
        with self.websocket("/v1/rpc", key, **options) as websocket:
            yield Session(websocket)

    def run(self, script, key=..., **fields):
        return self.http("POST", "/v1/run", {"script": script, **fields}, key=key)

    def gauge(self, name, key=...):
        """Returns one value of /metrics."""
        lines = self.http("GET", "/metrics", key=key).body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.split()[0] == "cofferdam_" + name)

    def stop(self):
        """Ends it without a drain, and returns its exit code."""
        self.process.send_signal(2)
        self.process.stdout.close()
        return self.process.wait(100)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        code = self.stop()
        assert code in (0, 130, -9), self.log.read_text()
