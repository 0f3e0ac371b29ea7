"""Packs this machine's files into a tar archive for a service."""

from __future__ import annotations

import errno
import io
import os
import stat
import tarfile
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

# Opening must not block or have side effects if the file has become a FIFO or a terminal.
_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_RDONLY", "O_BINARY", "O_NONBLOCK", "O_NOCTTY"))
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


class Packed(NamedTuple):
    archive: bytes
    skipped: list[str]
    """The FIFOs, sockets and devices."""
    hard_links: list[list[str]]
    """The groups of paths that share a file. The archive has a separate file for each."""


def _header(name: str, kind: bytes, status: os.stat_result) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.type = kind
    header.mode = stat.S_IMODE(status.st_mode)
    header.pax_headers = {"mtime": f"{Decimal(f'{status.st_mtime_ns}e-9'):f}"}
    return header


def _walk(root: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yields the path, the name in the archive and the status of each entry, with a folder before its content."""
    pending = [(os.path.join(root, name), name) for name in sorted(os.listdir(root), reverse=True)]
    while pending:
        path, name = pending.pop()
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            continue
        yield path, name, status
        if stat.S_ISDIR(status.st_mode):
            entries = sorted(os.listdir(path), reverse=True)
            pending += [(os.path.join(path, entry), f"{name}/{entry}") for entry in entries]


class _Packer:
    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._output = io.BytesIO()
        self._skipped: list[str] = []
        self._linked: dict[tuple[int, int], list[str]] = {}

    def add_file(self, path: str, name: str, flags: int) -> None:
        with open(os.open(path, _OPEN_FLAGS | flags), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file", path)
            header = _header(name, tarfile.REGTYPE, status)
            header.size = left = status.st_size
            self._add_header(header, path)
            while left:
                if not (piece := file.read(min(left, 1 << 20))):
                    raise OSError(errno.EIO, "it shrank while it was read", path)
                left -= self._output.write(piece)
        self._output.write(bytes(-header.size % tarfile.BLOCKSIZE))
        if status.st_nlink > 1:
            self._linked.setdefault((status.st_dev, status.st_ino), []).append(name)

    def add_content(self, folder: str) -> None:
        for path, name, status in _walk(folder):
            if stat.S_ISREG(status.st_mode):
                self.add_file(path, name, _NO_FOLLOW)
            elif stat.S_ISDIR(status.st_mode):
                self._add_header(_header(name, tarfile.DIRTYPE, status), path)
            elif stat.S_ISLNK(status.st_mode):
                header = _header(name, tarfile.SYMTYPE, status)
                header.linkname = os.readlink(path).replace(os.sep, "/")
                self._add_header(header, path)
            else:
                self._skipped.append(name)

    def finish(self) -> Packed:
        self._output.write(bytes(2 * tarfile.BLOCKSIZE))
        return Packed(self._output.getvalue(), self._skipped, [each for each in self._linked.values() if len(each) > 1])

    def _add_header(self, header: tarfile.TarInfo, path: str) -> None:
        self._output.write(header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape"))
        if self._output.tell() + header.size + 3 * tarfile.BLOCKSIZE > self._max_size:
            raise OSError(errno.EFBIG, f"over the service's limit of {self._max_size} bytes for a copy", path)


def pack_folder(folder: str, max_size: int) -> Packed:
    packer = _Packer(max_size)
    packer.add_content(folder)
    return packer.finish()


def pack(source: str, max_size: int) -> Packed:
    """Packs the content of a folder, or one file under its own name. Only `source` itself may be a link to follow."""
    if os.path.isdir(source):
        return pack_folder(source, max_size)
    packer = _Packer(max_size)
    packer.add_file(source, os.path.basename(source), 0)
    return packer.finish()
