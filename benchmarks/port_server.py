"""Python's own HTTP server, on a free port that it prints with its process id. `GET /N` is answered with N bytes."""

import http.server
import os

BLOCK = bytes(64 << 10)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        size = int(self.path[1:])
        self.send_response_only(200)
        self.send_header("Content-Length", str(size))
        self.end_headers()
        for sent in range(0, size, len(BLOCK)):
            self.wfile.write(BLOCK[: size - sent])


with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, os.getpid(), flush=True)
    server.serve_forever()
