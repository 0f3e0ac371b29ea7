"""Where a service is, and the key to it."""

from __future__ import annotations

import os
import re
import ssl
from urllib.parse import quote, unquote, urlsplit

from ._errors import InvalidRequestError
from ._fields import HostPath
from ._settings import host_path

_USES_TLS = {"http": False, "ws": False, "https": True, "wss": True}
_PATH = re.compile(r"(?P<prefix>.*?)(/k/(?P<key>[^/]+))?(/v1/rpc)?/*")


def _invalid(message: str) -> InvalidRequestError:
    return InvalidRequestError(message, "invalid_request")


class Endpoint:
    """No text that this makes holds the key. A URL may hold it too, so an error never quotes a URL as it was given."""

    def __init__(self, url: str, key: str | None, ca_file: HostPath | None) -> None:
        try:
            parts = urlsplit(url.strip())
            self.host = (parts.hostname or "").encode("idna").decode()
            port = parts.port
        except ValueError:
            parts = urlsplit("")
        path = _PATH.fullmatch(parts.path)
        if parts.scheme not in _USES_TLS or not path or not self.host or "@" in parts.netloc or parts.query:
            raise _invalid("the URL of a service is http://HOST:PORT or https://HOST:PORT, with at most a path")
        self.uses_tls = _USES_TLS[parts.scheme]
        self.port = (443 if self.uses_tls else 80) if port is None else port
        self.prefix = quote(path["prefix"], safe="/%:@!$&'()*+,;=")
        self.name = f"{parts.scheme}://{parts.netloc}"

        self._key = (key or unquote(path["key"] or "") or os.environ.get("COFFERDAM_KEY", "")).strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise _invalid("a key has only printable ASCII characters, and no space")
        if ca_file is not None and not self.uses_tls:
            raise _invalid("ca_file needs a URL with https")
        self._ca_file = None if ca_file is None else host_path(ca_file)
        self._tls_context: ssl.SSLContext | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

    def without_key(self, text: str) -> str:
        """Makes a text of the other side safe to show."""
        return text.replace(self._key, "KEY") if self._key else text

    def tls_context(self) -> ssl.SSLContext:
        """The first call reads the certificates, which blocks."""
        if self._tls_context is None:
            try:
                self._tls_context = ssl.create_default_context(cafile=self._ca_file)
            except OSError as error:
                raise _invalid(f"cannot read the certificates in {self._ca_file}: {error.strerror}") from None
        return self._tls_context
