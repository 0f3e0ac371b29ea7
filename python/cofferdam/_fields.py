"""The keyword arguments of a request. scripts/generate makes this file from src/request/table.cpp."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypedDict

HostPath = str | os.PathLike[str]
Seconds = float | timedelta
Size = int | str
Off = Literal["none"]


class Settings(TypedDict, total=False):
    """The settings of a runner, a sandbox or a command. Each level supplies the defaults for the next."""

    tenant: str | None
    """The user or customer whom the run is for."""
    label: str | None
    """Your own name for the run, for the observer and the audit log."""
    tool: str | None
    """The tool that a language model called."""
    intent: str | None
    """What the command is meant to do."""
    workflow_state: str | None
    """The state of the application's workflow."""
    env: Mapping[str, str] | None
    """Variables, on top of the image's. None comes from the host."""
    cwd: HostPath | None
    """The working directory, which is the workspace by default."""
    preload: Sequence[str] | None
    """The modules that warm Python imports ahead."""
    image: str | None
    """The container image."""
    user: str | int | None
    """Whom commands run as, which may be root."""
    as_built: bool | None
    """Uses the image's own user, home, variables and directory, on a writable root."""
    writable_root: bool | None
    """Lets commands write to the root file system."""
    isolation: Literal["fresh", "clean", "reuse"] | None
    """Whether the container serves later runs: fresh, clean or reuse."""
    workspace: HostPath | None
    """The host folder that commands work in, in place of an empty one."""
    workspace_name: str | None
    """One of the tenant's stored workspaces, in place of its default one."""
    read_only: bool | None
    """Keeps commands from changing the workspace."""
    workspace_mount: str | None
    """The workspace's path in the container."""
    mounts: Mapping[str, HostPath] | None
    """Further host folders, which commands see read-only."""
    timeout: Seconds | None
    """How long the command may run."""
    cpu_time: Seconds | Off | None
    """The CPU time of all the command's processes together."""
    deadline: Seconds | Off | None
    """The time from submission to the result, with every wait."""
    grace: Seconds | None
    """The time between SIGTERM and SIGKILL."""
    queue_timeout: Seconds | None
    """How long the run may wait for its turn, in place of the runner's limit."""
    priority: int | None
    """The rank for the priority scheduler, with the highest first."""
    memory: Size | None
    """The container's memory, with no swap."""
    cpus: float | Off | None
    """The container's CPUs."""
    pids: int | Off | None
    """The container's processes and threads."""
    disk: Size | None
    """What a run or sandbox may add to the host's disk."""
    file_size: Size | None
    """The largest file that a command may write."""
    stack_size: Size | None
    """Each process's stack, in place of the engine's default."""
    scratch_size: Size | None
    """The size of each in-memory folder."""
    scratch_noexec: bool | None
    """Forbids executing files in the in-memory folders."""
    output_limit: Size | None
    """What a result keeps of each stream, half from each end."""
    stop_at_output_limit: bool | None
    """Kills a command that writes more."""
    merge_output: bool | None
    """Sends stderr to stdout, in the order of writing."""
    display_limit: Size | None
    """What a result keeps of the values and pictures that a cell shows."""
    api_bridge: str | None
    """An HTTP API that commands may call, with a token."""
    api_method: Sequence[str] | None
    """The only methods that the bridge forwards."""
    api_path: Sequence[str] | None
    """The only paths at or below which the bridge forwards."""
    api_headers: Mapping[str, str] | None
    """Headers that the bridge adds, which commands do not see."""
    allow_host: Sequence[str] | None
    """The hosts, or *.DOMAIN, that commands may reach through a proxy."""
    network: str | None
    """A Docker bridge network to join."""
    token_audience: str | None
    """The audience of the command's API token."""
    token_scope: Sequence[str] | None
    """The scopes of that token."""


class CommandSettings(Settings, total=False):
    """The settings of one command."""

    approval_token: str | None
    """A token that approves this request."""
    stdin: str | bytes | None
    """The whole of the command's input."""
    shell: str | None
    """The sandbox's persistent shell to run in."""
    interpreter: str | None
    """The sandbox's persistent Python to run the source in."""
    files: Mapping[str, str | bytes] | None
    """The files to write before the command."""
    file_modes: Mapping[str, int] | None
    """The permissions of those files."""
    copy_in: Sequence[tuple[HostPath, str]] | None
    """The host files to copy in before the command."""
    collect: Sequence[str] | None
    """The files to read into the result after the command."""
    copy_out: Sequence[tuple[str, HostPath]] | None
    """The files to copy to the host after the command."""


# The settings whose values JSON writes in another way.
KINDS = {
    "stdin": "bytes",
    "env": "text_map",
    "preload": "texts",
    "files": "files",
    "file_modes": "modes",
    "copy_in": "copies_in",
    "collect": "texts",
    "copy_out": "copies_out",
    "user": "user",
    "workspace": "host_folder",
    "mounts": "mounts",
    "timeout": "time",
    "cpu_time": "time",
    "deadline": "time",
    "grace": "time",
    "queue_timeout": "time",
    "api_method": "texts",
    "api_path": "texts",
    "api_headers": "text_map",
    "allow_host": "texts",
    "token_scope": "texts",
}
