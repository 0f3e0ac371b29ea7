"""Runs untrusted commands in hardened containers.

Start with `Runner`, or with `AsyncRunner` in a coroutine.
"""

from ._async import AsyncCommand, AsyncProcess, AsyncRunner, AsyncSandbox, AsyncWorkspaces
from ._errors import CofferdamError, InvalidRequestError, ProgramError, RefusedError, WaitTimeoutError
from ._fields import CommandSettings, Settings
from ._results import Chunk, FileInfo, OutputSlice, ProcessInfo, Result, RunWarning, StoredFile, StoredTree, SyncReport
from ._settings import RunnerOptions, SandboxSettings
from ._sync import Command, Process, Runner, Sandbox, Workspaces

__all__ = [
    "AsyncCommand",
    "AsyncProcess",
    "AsyncRunner",
    "AsyncSandbox",
    "AsyncWorkspaces",
    "Chunk",
    "CofferdamError",
    "Command",
    "CommandSettings",
    "FileInfo",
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
    "SandboxSettings",
    "Settings",
    "StoredFile",
    "StoredTree",
    "SyncReport",
    "WaitTimeoutError",
    "Workspaces",
]
