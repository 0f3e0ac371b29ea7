"""A `cofferdam serve --listen` on the loopback, and a plain HTTP client for it."""

import http.client
import json
import socket
import subprocess
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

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


class Service:
    """Services in one folder share their file of keys. `key` is a new one of the tenant "acme"."""

    def __init__(self, folder, *options, listen="127.0.0.1:0"):
        self.keys = folder / "keys.json"
        self.key = self.add_key("acme")
        self.log = folder / f"service-{uuid.uuid4().hex}.log"
        command = [find_program(), "serve", "--listen", listen, "--keys", self.keys, *options]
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
