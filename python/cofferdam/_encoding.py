"""Turns a call into the JSON and the parts that are sent, and refuses one that is too large for the program."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from typing import Any

from ._errors import InvalidRequestError
from ._results import Json

_MAX_PARTS = 100_000


@dataclass(frozen=True)
class Limits:
    """The program's limits in bytes, by the names that `initialize` gives them."""

    max_line: int = sys.maxsize
    max_message: int = sys.maxsize
    max_input: int = sys.maxsize
    max_script: int = sys.maxsize


def _path_text(value: object) -> str:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"a {type(value).__name__} is not valid here")
    return os.fsdecode(value)


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_path_text).encode


def _check_size(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise InvalidRequestError(f"{what} is {size} {unit}, over the limit of {limit}", "invalid_request")


def _take_parts(params: Json, limits: Limits) -> list[bytes]:
    """Replaces the data in the members `NAME_part` by the numbers of the parts that it returns."""
    parts: list[bytes] = []

    def add(what: str, data: Any, limit: int) -> int:
        _check_size(what, len(data) if isinstance(data, str) else memoryview(data).nbytes, limit)
        parts.append(data.encode() if isinstance(data, str) else bytes(data))
        _check_size(what, len(parts[-1]), limit)
        return len(parts) - 1

    if "stdin_part" in params:
        params["stdin_part"] = add("stdin", params["stdin_part"], limits.max_input)
    if "data_part" in params:
        limit = limits.max_message if "command" in params else limits.max_input
        params["data_part"] = add("the data", params["data_part"], limit)
    if "archive_part" in params:
        params["archive_part"] = add("the archive", params["archive_part"], limits.max_input)
    if params.get("copy_in"):
        params["copy_in"] = [
            copy | {"archive_part": add("the archive", copy["archive_part"], limits.max_input)}
            if "archive_part" in copy
            else copy
            for copy in params["copy_in"]
        ]
    if "files_part" in params:
        files = params["files_part"]
        _check_size("the request", len(files), _MAX_PARTS - 1, "files")
        params["files_part"] = {path: add(f"the file {path!r}", data, limits.max_input) for path, data in files.items()}
    return parts


def encode(message: Json, limits: Limits) -> tuple[bytes, list[bytes]]:
    params = message["params"] = dict(message["params"])
    try:
        parts = _take_parts(params, limits)
        for name, what in (("script", "the script"), ("python", "the Python source")):
            if isinstance(text := params.get(name), str):
                _check_size(what, len(text.encode()), limits.max_script)
        line = _to_json(message).encode()
    except InvalidRequestError:
        raise
    except ValueError as error:
        raise InvalidRequestError(f"the request cannot be sent: {error}", "invalid_request") from None
    _check_size("the request", len(line), limits.max_line)
    _check_size("the request", len(line) + sum(map(len, parts)), limits.max_message)
    return line, parts
