"""What lies between a WebSocket and its socket: nothing, or TLS."""

from __future__ import annotations

import contextlib
import ssl


class Plain:
    """Turns the bytes of the protocol into those of the socket, and back."""

    def is_established(self) -> bool:
        return True

    def encode(self, data: bytes) -> bytes:
        return data

    def decode(self, data: bytes) -> bytes:
        return data


class Tls(Plain):
    """It works in memory, because two threads must not use a TLS socket at once."""

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    def is_established(self) -> bool:
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def encode(self, data: bytes) -> bytes:
        if data:
            self._session.write(data)
        return self._outgoing.read()

    def decode(self, data: bytes) -> bytes:
        self._incoming.write(data)
        records = []
        with contextlib.suppress(ssl.SSLWantReadError):
            while record := self._session.read(1 << 14):
                records.append(record)
        return b"".join(records)
