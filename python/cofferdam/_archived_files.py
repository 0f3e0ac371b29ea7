"""Copies between this machine and a service, which travel as archives."""

from __future__ import annotations

import errno
import os
import threading
from dataclasses import dataclass

from ._backend import Copies, CopyCall
from ._errors import InvalidRequestError
from ._packing import pack, pack_folder
from ._results import Json
from ._steps import Steps, Work
from ._unpacking import ExactUnpacker, Unpacker, read_entries


def _export(archive: bytes, folder: str) -> None:
    if os.path.exists(folder) and os.listdir(folder):
        raise InvalidRequestError(f"cannot export to '{folder}': it is not empty", "invalid_request")
    ExactUnpacker(folder).write(read_entries(archive))


class _ArchivedCopies(Copies):
    """Unpacks the archives of a request's first result, and adds this side's warnings to each result."""

    def __init__(self, skipped: list[list[str]], wanted: list[Json]) -> None:
        self._wanted = wanted
        self._unpacking = threading.Lock()
        self._warnings: list[Json] = [
            {"code": "files_skipped", "text": "FIFOs, sockets and devices are not copied: " + ", ".join(paths)}
            for paths in skipped
            if paths
        ]

    def finish(self, result: Json) -> Steps[Json]:
        yield Work(lambda: self._unpack(result))
        result["warnings"] = [*result.get("warnings", ()), *self._warnings]
        if any(warning.get("errno", errno.ENOENT) != errno.ENOENT for warning in self._warnings):
            result["succeeded"] = False
        return result

    def _unpack(self, result: Json) -> None:
        archives, errors = result.pop("archives", {}), result.pop("archive_errors", {})
        failed = {each.get("path") for each in result.get("warnings", ()) if each["code"] == "file_not_fetched"}
        # A command that never began has fetched nothing, and has no warning for that.
        has_run = result["status"] not in ("blocked", "approval_required", "error")
        with self._unpacking:
            for index, copy in enumerate(self._wanted):
                if (archive := archives.get(str(index))) is not None:
                    self._unpack_one(archive, copy, has_run and os.fspath(copy["from"]) not in failed)
                elif number := errors.get(str(index)):
                    self._warn(copy, OSError(number, f"{os.strerror(number)}; the service could not send it"))
            self._wanted = []

    def _unpack_one(self, archive: bytes, copy: Json, was_fetched: bool) -> None:
        try:
            if (entries := read_entries(archive)) or was_fetched:
                Unpacker(copy["to"]).write(entries)
        except OSError as error:
            self._warn(copy, error)

    def _warn(self, copy: Json, error: OSError) -> None:
        source = os.fspath(copy["from"])
        text = f"cannot copy '{source}' out: {error}"
        self._warnings.append({"code": "file_not_fetched", "text": text, "path": source, "errno": error.errno})


@dataclass(frozen=True)
class ArchivedFiles:
    """The `Files` of a service that takes archives of up to `max_size` bytes."""

    max_size: int

    def copy_in(self, source: str, make_call: CopyCall) -> Steps[Json]:
        packed = yield Work(lambda: pack(source, self.max_size))
        answer: Json = yield make_call({"archive_part": packed.archive})
        answer["skipped"] += packed.skipped
        return answer

    def copy_out(self, folder: str, make_call: CopyCall) -> Steps[Json]:
        answer: Json = yield make_call({})
        yield Work(lambda: Unpacker(folder).write(read_entries(answer["data"])))
        return answer

    def import_folder(self, source: str, make_call: CopyCall) -> Steps[Json]:
        packed = yield Work(lambda: pack_folder(source, self.max_size))
        answer: Json = yield make_call({"archive_part": packed.archive})
        changed = {*answer["created"], *answer["modified"]}
        answer["skipped"] = sorted(answer["skipped"] + packed.skipped)
        answer["hard_links"] = sorted(path for paths in packed.hard_links if changed & set(paths) for path in paths)
        return answer

    def export(self, folder: str, make_call: CopyCall) -> Steps[Json]:
        answer: Json = yield make_call({})
        yield Work(lambda: _export(answer["data"], folder))
        return answer

    def for_request(self, fields: Json) -> Steps[Copies]:
        sent, wanted = fields.get("copy_in", []), fields.get("copy_out", [])
        if not (sent or wanted):
            return Copies()
        packs = yield Work(lambda: [pack(copy["from"], self.max_size) for copy in sent])
        if sent:
            pairs = zip(packs, sent, strict=True)
            fields["copy_in"] = [{"archive_part": packed.archive, "to": copy["to"]} for packed, copy in pairs]
        if wanted:
            fields["copy_out"] = [{"from": copy["from"]} for copy in wanted]
        return _ArchivedCopies([packed.skipped for packed in packs], wanted)
