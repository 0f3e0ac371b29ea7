"""Writes a service's tar archive, which is not trusted, into a folder of this machine.

Nothing is written through a link. Each folder on an entry's way is first seen to be a real one, and no entry can
replace a folder. A file or a link is made under a random name, and then renamed over whatever has its own.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import stat
import tarfile
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_SPECIAL_ON_WINDOWS = re.compile(r".*[\\:].*|.*[. ]|(con|prn|aux|nul|com.|lpt.|conin\$|conout\$) *(\..*)?", re.I | re.S)
_REFUSES_WINDOWS_NAMES = os.name == "nt"
_JUNCTION = 0xA0000003
"""Marks a link on Windows that otherwise looks like a folder."""


class Entry(NamedTuple):
    names: tuple[str, ...]
    header: tarfile.TarInfo
    modified_ns: int
    content: memoryview


def _is_plain(name: str) -> bool:
    return name != ".." and "\0" not in name and not (_REFUSES_WINDOWS_NAMES and _SPECIAL_ON_WINDOWS.fullmatch(name))


def _read_entry(header: tarfile.TarInfo, archive: memoryview) -> Entry:
    names = tuple(name for name in header.name.split("/") if name not in ("", "."))
    if header.name.startswith("/") or not all(map(_is_plain, names)) or not (names or header.isdir()):
        raise ValueError(f"the name {header.name!r} is not allowed")
    if not (header.isreg() or header.isdir() or header.issym()) or header.issparse() or "\0" in header.linkname:
        raise ValueError(f"{header.name!r} is not a file, a folder or a symbolic link")
    size = header.size if header.isreg() else 0
    content = archive[header.offset_data : header.offset_data + size]
    if header.size < 0 or len(content) != size:
        raise ValueError(f"{header.name!r} is cut short")
    modified = Decimal(header.pax_headers.get("mtime", header.mtime))
    if not abs(float(modified)) < 1 << 62:
        raise ValueError(f"{header.name!r} has no valid time")
    return Entry(names, header, int(modified * 10**9), content)


def read_entries(archive: bytes) -> list[Entry]:
    """Checks the whole archive, so that nothing is written of one that is not valid."""
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(archive), encoding="utf-8") as reader:
            entries = [_read_entry(header, memoryview(archive)) for header in reader]
    except (tarfile.TarError, ValueError, ArithmeticError, RecursionError) as error:
        raise OSError(errno.EPROTO, f"the service sent an archive that is not valid: {error}") from None
    return [entry for entry in entries if entry.names]


def _set_time(path: str, entry: Entry) -> None:
    if entry.header.issym() and os.utime not in os.supports_follow_symlinks:
        return
    # As in the program, a time that the file system cannot hold is no reason to fail.
    with contextlib.suppress(OSError, OverflowError):
        os.utime(path, ns=(entry.modified_ns, entry.modified_ns), follow_symlinks=not entry.header.issym())


@contextlib.contextmanager
def _staged(path: str) -> Iterator[str]:
    """Gives a free name, whose entry then takes the place of `path`."""
    staged = os.path.join(os.path.dirname(path), ".cofferdam-" + os.urandom(12).hex())
    try:
        yield staged
        os.replace(staged, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged)


class Unpacker:
    """Merges entries into a folder, as `copy_out` does. The umask applies, and a folder that exists stays as it is."""

    def __init__(self, folder: str) -> None:
        self._folders: dict[tuple[str, ...], str] = {(): folder}
        self._new_folders: list[tuple[str, Entry]] = []

    def write(self, entries: list[Entry]) -> None:
        try:
            os.makedirs(self._folders[()], exist_ok=True)
        except FileExistsError as error:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from None
        for entry in entries:
            for depth in range(1, len(entry.names)):
                self._enter(entry.names[:depth], None)
            if entry.header.isdir():
                self._enter(entry.names, entry)
            else:
                self._write_leaf(os.path.join(self._folders[entry.names[:-1]], entry.names[-1]), entry)
        for path, entry in reversed(self._new_folders):
            self._complete(path, entry)

    def _complete(self, path: str, entry: Entry) -> None:
        _set_time(path, entry)

    def _enter(self, names: tuple[str, ...], entry: Entry | None) -> None:
        if names in self._folders:
            return
        path = os.path.join(self._folders[names[:-1]], names[-1])
        try:
            os.mkdir(path, entry.header.mode & 0o777 | 0o700 if entry else 0o777)
        except FileExistsError:
            status = os.lstat(path)
            is_junction = getattr(status, "st_reparse_tag", None) == _JUNCTION
            if is_junction or not stat.S_ISDIR(status.st_mode):
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
        else:
            if entry:
                self._new_folders.append((path, entry))
        self._folders[names] = path

    def _write_leaf(self, path: str, entry: Entry) -> None:
        with _staged(path) as staged:
            if entry.header.issym():
                os.symlink(entry.header.linkname, staged)
            else:
                with open(os.open(staged, _CREATE_FLAGS, entry.header.mode & 0o777), "wb") as file:
                    file.write(entry.content)
            self._complete(staged, entry)


class ExactUnpacker(Unpacker):
    """Gives entries their modes whatever the umask, as `export` does."""

    def _complete(self, path: str, entry: Entry) -> None:
        if not entry.header.issym():
            os.chmod(path, entry.header.mode & (0o3777 if entry.header.isdir() else 0o777))
        super()._complete(path, entry)
