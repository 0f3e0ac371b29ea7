"""Runs untrusted commands in hardened containers.

Start with `Runner`, or with `AsyncRunner` in a coroutine. `connect` and `connect_async` use a service instead.
"""

from ._async import AsyncCommand, AsyncForward, AsyncProcess, AsyncRunner, AsyncSandbox, AsyncWorkspaces, connect_async
from ._errors import CofferdamError, InvalidRequestError, ProgramError, RefusedError, WaitTimeoutError
from ._fields import CommandSettings, Settings
from ._results import (
    CellException,
    Chunk,
    FileInfo,
    OutputSlice,
    ProcessInfo,
    Result,
    RunWarning,
    SandboxInfo,
    SandboxReport,
    StoredFile,
    StoredTree,
    SyncReport,
    Usage,
)
from ._settings import RunnerOptions, SandboxSettings
from ._sync import Command, Forward, Process, Runner, Sandbox, Workspaces, connect

__all__ = [
    "AsyncCommand",
    "AsyncForward",
    "AsyncProcess",
    "AsyncRunner",
    "AsyncSandbox",
    "AsyncWorkspaces",
    "CellException",
    "Chunk",
    "CofferdamError",
    "Command",
    "CommandSettings",
    "FileInfo",
    "Forward",
    "InvalidRequestError",
    "OutputSlice",
    "Process",
    "ProcessInfo",
    "ProgramError",
    "RefusedError",
    "Result",
    "RunWarning",
    "Runner",
    "RunnerOptions",
    "Sandbox",
    "SandboxInfo",
    "SandboxReport",
    "SandboxSettings",
    "Settings",
    "StoredFile",
    "StoredTree",
    "SyncReport",
    "Usage",
    "WaitTimeoutError",
    "Workspaces",
    "connect",
    "connect_async",
]
