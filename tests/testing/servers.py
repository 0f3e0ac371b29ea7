"""Servers to run in a sandbox."""

ECHO = """
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128
server = Server(("127.0.0.1", 7000), Echo)
print("listening")
server.serve_forever()
"""


def start_server(box, source):
    """Returns once the server has printed something."""
    assert box.spawn(["python3", "-c", source]).read(timeout=90)
