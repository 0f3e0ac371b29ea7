"""Stands in for `kubectl proxy`, and passes each request to a real one unless a test's rule answers it.

The file `rules.py` in the current folder defines `answer(request)`, which returns a status and a body, or None to pass
the request on. It may change the request. Each start adds a line to `starts`, and each request adds one to `requests`.
An attach on which the client sends an empty message creates `heartbeat`.
"""

import contextlib
import json
import os
import runpy
import socket
import socketserver
import subprocess
import sys
import threading
from dataclasses import dataclass


@dataclass
class Request:
    method: str
    target: str
    body: bytes


def once(name):
    """Returns True the first time that any proxy in this folder asks."""
    try:
        os.mkdir(name)
    except FileExistsError:
        return False
    return True


def refusal(code, reason):
    return code, json.dumps({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})


def log(name, line):
    with open(name, "a") as file:
        print(line, file=file)


def relay(read, destination):
    with contextlib.suppress(OSError):
        while data := read(65536):
            # This is a final binary frame with a mask and no payload.
            if len(data) == 6 and data.startswith(b"\x82\x80"):
                log("heartbeat", "")
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = dict(line.decode().strip().split(": ", 1) for line in iter(self.rfile.readline, b"\r\n"))
        request = Request(method, target, self.rfile.read(int(headers.get("Content-Length", 0))))
        log("requests", f"{method} {target}")
        if answer := rules["answer"](request):
            self.wfile.write(f"HTTP/1.1 {answer[0]} -\r\nContent-Length: {len(answer[1])}\r\n\r\n{answer[1]}".encode())
            return
        headers["Content-Length"] = len(request.body)
        lines = [f"{request.method} {request.target} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(real_path)
            upstream.sendall("\r\n".join([*lines, "", ""]).encode() + request.body)
            threading.Thread(target=relay, args=(self.rfile.read1, upstream), daemon=True).start()
            relay(upstream.recv, self.connection)


rules = runpy.run_path("rules.py", {"json": json, "os": os, "once": once, "refusal": refusal})
path = next(word for word in sys.argv if word.startswith("--unix-socket=")).partition("=")[2]
real_path = f"real-{os.getpid()}"
real = subprocess.Popen(["kubectl", *sys.argv[1:], f"--unix-socket={real_path}"], stdout=subprocess.PIPE)
real.stdout.readline()
log("starts", os.getpid())
socketserver.ThreadingUnixStreamServer.request_queue_size = 64
with socketserver.ThreadingUnixStreamServer(path, Handler) as server:
    print("Starting to serve on", path, flush=True)
    server.serve_forever()
