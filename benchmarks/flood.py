"""Keeps a request in progress on each of 256 connections to the loopback. usage: flood.py PORT PATH BODY"""

import selectors
import socket
import sys

port, path, body = sys.argv[1:]
request = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
selector = selectors.DefaultSelector()
for _ in range(256):
    client = socket.create_connection(("127.0.0.1", int(port)))
    client.sendall(request)
    selector.register(client, selectors.EVENT_READ, client)
print(flush=True)
while True:
    for ready, _ in selector.select():
        # Each answer is short, and so comes whole.
        if not ready.data.recv(1 << 16).startswith((b"HTTP/1.1 200", b"HTTP/1.1 504")):
            sys.exit("the flood was refused")
        ready.data.sendall(request)
