"""An HTTP server on the loopback. usage: server.py FOLDER [tls]

It writes its port to FOLDER/port, and a line to FOLDER/log for each connection, each end of one, and each request.
It serves FOLDER below /files, never answers /hang, floods at /flood, and echoes any other request.
"""

import http.server
import os
import ssl
import sys

os.chdir(sys.argv[1])


def note(text):
    with open("log", "a") as log:
        print(text, file=log)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        note("opened")
        try:
            super().handle()
        except OSError:
            pass
        note("closed")

    def log_message(self, *arguments):
        pass

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def answer(self):
        note(f"{self.command} {self.path}")
        if self.path.startswith("/files/"):
            self.path = self.path.removeprefix("/files")
            return super().do_HEAD() if self.command == "HEAD" else super().do_GET()
        if self.path == "/hang":
            return self.rfile.read()
        with open("headers", "w") as headers:
            print(self.headers, file=headers)
        text = self.body() or f"{self.command} {self.path}\n".encode()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while self.path == "/flood":
            self.wfile.write(b"100000\r\n" + bytes(1 << 20) + b"\r\n")
            note("MiB")
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(text), text))

    do_GET = do_HEAD = do_POST = do_DELETE = answer


http.server.ThreadingHTTPServer.request_queue_size = 128
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate", "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
note("listening")
with open("port", "w") as port:
    port.write(str(server.server_port))
server.serve_forever()
