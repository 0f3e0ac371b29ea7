"""A stand-in for a service on the loopback, whose answers a test chooses."""

import contextlib
import json
import threading

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from cofferdam._connection import PROTOCOL_VERSION

LIMITS = dict.fromkeys(["max_line", "max_message", "max_input", "max_script"], 1 << 20)
USUAL = {
    "initialize": {"protocol": PROTOCOL_VERSION, "version": "0", **LIMITS},
    "sandbox.open": {"sandbox": 1, "id": "mock"},
    "shutdown": None,
}


def reply(socket, call, result, *parts):
    text = json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}).encode()
    sizes = [len(text), *map(len, parts)]
    whole = f"#1 {sum(sizes)} {' '.join(map(str, sizes))}\n".encode() + text + b"".join(parts)
    # A service may cut its stream anywhere, and a message into fragments.
    socket.send(whole[:2])
    socket.send([whole[2:9], whole[9:]])


@contextlib.contextmanager
def mock_service(answer, **options):
    """Gives its URL. `answer` gets the socket and each call, and returns true if it has dealt with a usual one."""

    def handle(socket):
        with contextlib.suppress(ConnectionClosed):
            for message in socket:
                call = json.loads(message)
                if "id" in call and not answer(socket, call) and call["method"] in USUAL:
                    reply(socket, call, USUAL[call["method"]])

    with serve(handle, "127.0.0.1", 0, compression=None, **options) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()
            thread.join()
