"""The keyword arguments, and how they become the fields of a request and the options of the program.

Each has the name of its field or option in docs/program.md. Times are in seconds. A size is a number of bytes, or a
text such as "512m". None counts as left out, so that no limit is dropped by accident; "none" turns off those
limits that can be.
"""

from __future__ import annotations

import math
import os
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from ._results import Json

HostPath = str | os.PathLike[str]
Seconds = float | timedelta
Size = int | str
Off = Literal["none"]
CommandLine = str | Sequence[HostPath]
"""A script for bash, or a program and its arguments."""


class Settings(TypedDict, total=False):
    """The settings of a runner, a sandbox or a command. Each level supplies the defaults for the next."""

    tenant: str | None
    isolation: Literal["fresh", "clean", "reuse"] | None
    image: str | None
    user: str | int | None
    writable_root: bool | None
    as_built: bool | None
    env: Mapping[str, str] | None
    cwd: HostPath | None
    preload: Sequence[str] | None
    merge_output: bool | None

    workspace: HostPath | None
    read_only: bool | None
    workspace_mount: str | None
    mounts: Mapping[str, HostPath] | None
    """The host folder to mount read-only at each path."""

    timeout: Seconds | None
    grace: Seconds | None
    cpu_time: Seconds | Off | None
    deadline: Seconds | Off | None
    queue_timeout: Seconds | None
    memory: Size | None
    cpus: float | Off | None
    pids: int | Off | None
    file_size: Size | None
    disk: Size | None
    stack_size: Size | None
    scratch_size: Size | None
    scratch_noexec: bool | None
    output_limit: Size | None
    stop_at_output_limit: bool | None

    allow_host: Sequence[str] | None
    api_bridge: str | None
    api_method: Sequence[str] | None
    api_path: Sequence[str] | None
    api_headers: Mapping[str, str] | None
    network: str | None
    token_audience: str | None
    token_scope: Sequence[str] | None

    priority: int | None
    label: str | None
    tool: str | None
    intent: str | None
    workflow_state: str | None


class CommandSettings(Settings, total=False):
    """The settings of one command."""

    stdin: str | bytes | None
    shell: str | None
    """In a sandbox, the name of the persistent shell to run in."""
    files: Mapping[str, str | bytes] | None
    file_modes: Mapping[str, int] | None
    collect: Sequence[str] | None
    copy_in: Sequence[tuple[HostPath, str]] | None
    """Pairs of a host path and a folder in the container."""
    copy_out: Sequence[tuple[str, HostPath]] | None
    """Pairs of a path in the container and a host folder."""
    approval_token: str | None


class SandboxSettings(Settings, total=False):
    """The settings of a sandbox."""

    idle_timeout: Seconds | None
    lifetime: Seconds | None


class _ProgramOptions(TypedDict, total=False):
    engine: Literal["docker-cli", "docker-api", "kubernetes"] | None
    docker: HostPath | None
    runtime: str | None
    pull: Literal["never", "missing", "always"] | None
    jobs: int | None
    scheduler: Literal["first-come", "priority", "fair-share"] | None
    max_memory: Size | None
    max_queued: int | None
    max_read: Size | None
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


def base64_text(data: bytes) -> str:
    return b64encode(data).decode()


def data_field(name: str, data: str | bytes) -> Json:
    return {name: data} if isinstance(data, str) else {name + "_base64": base64_text(data)}


def mode_text(mode: int) -> str:
    return f"{mode:03o}"


def _time(name: str, value: Any) -> Json:
    return {name + "_ms": value if value == "none" else milliseconds(value)}


def _texts(name: str, value: Any) -> Json:
    return {name: [value] if isinstance(value, str) else list(value)}


def _files(name: str, files: Mapping[str, str | bytes]) -> Json:
    return {
        name: {os.fspath(path): data for path, data in files.items() if isinstance(data, str)},
        name + "_base64": {
            os.fspath(path): base64_text(data) for path, data in files.items() if not isinstance(data, str)
        },
    }


_TIMES = ("timeout", "grace", "cpu_time", "deadline", "queue_timeout", "idle_timeout", "lifetime")
_CONVERSIONS: dict[str, Callable[[str, Any], Json]] = {
    **dict.fromkeys(_TIMES, _time),
    **dict.fromkeys(("preload", "allow_host", "api_method", "api_path", "token_scope", "collect"), _texts),
    **dict.fromkeys(("env", "api_headers"), lambda name, pairs: {name: dict(pairs)}),
    "stdin": data_field,
    "files": _files,
    "file_modes": lambda name, modes: {name: {os.fspath(path): mode_text(mode) for path, mode in modes.items()}},
    "user": lambda name, user: {name: str(user)},
    "workspace": lambda name, path: {name: host_path(path)},
    "mounts": lambda name, mounts: {name: {os.fspath(path): host_path(folder) for path, folder in mounts.items()}},
    "copy_in": lambda name, pairs: {name: [{"from": host_path(source), "to": to} for source, to in pairs]},
    "copy_out": lambda name, pairs: {name: [{"from": source, "to": host_path(to)} for source, to in pairs]},
}


def request_fields(settings: Mapping[str, Any], kind: Any) -> Json:
    """Converts keyword arguments. `kind` is the TypedDict that lists those allowed."""
    fields: Json = {}
    for name, value in settings.items():
        if name not in kind.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is not None:
            convert = _CONVERSIONS.get(name)
            fields.update(convert(name, value) if convert else {name: value})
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
