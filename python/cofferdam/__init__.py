"""Runs untrusted commands in hardened containers.

Start with `Runner`, or with `AsyncRunner` in a coroutine.
"""

from ._async import AsyncCommand, AsyncForward, AsyncProcess, AsyncRunner, AsyncSandbox, AsyncWorkspaces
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
    SandboxReport,
    StoredFile,
    StoredTree,
    SyncReport,
    Usage,
)
from ._settings import RunnerOptions, SandboxSettings
from ._sync import Command, Forward, Process, Runner, Sandbox, Workspaces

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
    "SandboxReport",
    "SandboxSettings",
    "Settings",
    "StoredFile",
    "StoredTree",
    "SyncReport",
    "Usage",
    "WaitTimeoutError",
    "Workspaces",
]
