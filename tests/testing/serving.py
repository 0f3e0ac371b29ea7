"""A client of `cofferdam serve` that speaks only JSON."""

import contextlib
import itertools
import json
import subprocess

from cofferdam._program import find_program

from .support import containers_of


class Server:
    def __init__(self, *options):
        command = [find_program(), "serve", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids = itertools.count(1)
        self.early = {}

    def write(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def send(self, method, **params):
        number = next(self.ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        return number

    def answer(self, number):
        while number not in self.early:
            message = self.read()
            self.early[message["id"]] = message
        return self.early.pop(number)

    def call(self, method, **params):
        return self.answer(self.send(method, **params))["result"]

    def error(self, method, **params):
        return self.answer(self.send(method, **params))["error"]


@contextlib.contextmanager
def serving(*options):
    server = Server(*options)
    with server.process:
        yield server
        if not server.process.stdin.closed:
            server.send("shutdown")
        server.process.stdin.close()
        server.process.stdout.read()
    assert server.process.returncode == 0
    assert containers_of(server.process.pid) == []
