"""The keyword arguments, and how they become the fields of a request and the options of the program.

Each has the name of its setting in docs/reference/settings.md, or of its option. Times are in seconds. A size is a
number of bytes, or a text such as "512m". None counts as left out, so that no limit is dropped by accident; "none"
turns off those limits that can be.
"""

from __future__ import annotations

import math
import os
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from ._fields import KINDS, HostPath, Seconds, Settings, Size
from ._results import Json

CommandLine = str | Sequence[HostPath]
"""A script for bash, or a program and its arguments."""


class SandboxSettings(Settings, total=False):
    """The settings of a sandbox."""

    idle_timeout: Seconds | None
    lifetime: Seconds | None
    cpu_budget: Seconds | None
    approval_token: str | None


class _ProgramOptions(TypedDict, total=False):
    engine: Literal["docker-cli", "docker-api", "oci", "kubernetes"] | None
    image_store: HostPath | None
    docker: HostPath | None
    runtime: str | None
    pull: Literal["never", "missing", "always"] | None
    jobs: int | None
    scheduler: Literal["first-come", "priority", "fair-share"] | None
    max_memory: Size | None
    max_queued: int | None
    max_read: Size | None
    max_collect: Size | None
    require_tenant: bool | None
    policy: HostPath | None
    approvals: HostPath | None
    audit_log: HostPath | None
    store: HostPath | None
    verbose: bool | None


class RunnerOptions(Settings, _ProgramOptions, total=False):
    """The options of a runner, and the default settings of its commands and sandboxes."""

    arguments: Sequence[str] | None
    """Any other options of `cofferdam serve`, such as ["--namespace", "evals"]."""


def milliseconds(time: Seconds) -> int:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if not isinstance(seconds, (int, float)) or not math.isfinite(seconds):
        raise ValueError(f"a time must be a finite number of seconds, not {time!r}")
    return math.ceil(round(seconds * 1000, 6))


def optional_seconds(time: Seconds | None) -> float | None:
    return None if time is None else milliseconds(time) / 1000


def host_path(path: HostPath) -> str:
    """Makes a path absolute, because the program keeps the working directory that it started with."""
    text = os.fspath(path)
    return os.path.join(os.getcwd(), text) if text and not os.path.isabs(text) else text


def data_field(name: str, data: str | bytes) -> Json:
    return {name: data} if isinstance(data, str) else {name + "_base64": b64encode(data).decode()}


def mode_text(mode: int) -> str:
    return f"{mode:03o}"


def _time(name: str, value: Any) -> Json:
    return {name + "_ms": value if value == "none" else milliseconds(value)}


def _texts(name: str, value: Any) -> Json:
    return {name: [value] if isinstance(value, str) else list(value)}


_KINDS = {**KINDS, "idle_timeout": "time", "lifetime": "time", "cpu_budget": "time"}
_CONVERSIONS: dict[str, Callable[[str, Any], Json]] = {
    "time": _time,
    "texts": _texts,
    "text_map": lambda name, pairs: {name: dict(pairs)},
    "bytes": lambda name, data: {name + "_part": data},
    "files": lambda name, files: {name + "_part": {os.fspath(path): data for path, data in files.items()}},
    "modes": lambda name, modes: {name: {os.fspath(path): mode_text(mode) for path, mode in modes.items()}},
    "user": lambda name, user: {name: str(user)},
    "host_folder": lambda name, path: {name: host_path(path)},
    "mounts": lambda name, mounts: {name: {os.fspath(path): host_path(folder) for path, folder in mounts.items()}},
    "copies_in": lambda name, pairs: {name: [{"from": host_path(source), "to": to} for source, to in pairs]},
    "copies_out": lambda name, pairs: {name: [{"from": source, "to": host_path(to)} for source, to in pairs]},
}


def request_fields(settings: Mapping[str, Any], kind: Any) -> Json:
    """Converts keyword arguments. `kind` is the TypedDict that lists those allowed."""
    fields: Json = {}
    for name, value in settings.items():
        if name not in kind.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is not None:
            fields.update(_CONVERSIONS[_KINDS[name]](name, value) if name in _KINDS else {name: value})
    return fields


def command_field(command: CommandLine) -> Json:
    if isinstance(command, (bytes, os.PathLike)):
        raise TypeError("a command is a str, which is a script, or a list, which is a program and its arguments")
    return {"script": command} if isinstance(command, str) else {"argv": list(command)}


def split_options(options: Mapping[str, Any]) -> tuple[list[str], Json]:
    """Returns the program's arguments, and the default fields of requests."""
    settings = dict(options)
    further = settings.pop("arguments", None) or []
    if isinstance(further, str):
        raise TypeError("arguments must be a list")
    arguments = []
    for name in _ProgramOptions.__annotations__:
        value, flag = settings.pop(name, None), "--" + name.replace("_", "-")
        if value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            arguments += [flag, os.fspath(value) if isinstance(value, os.PathLike) else str(value)]
    return [*arguments, *further], request_fields(settings, Settings)
