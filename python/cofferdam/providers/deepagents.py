"""The sandbox backend for deepagents."""

from __future__ import annotations

import errno
import uuid
from typing import TYPE_CHECKING

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from .._async import AsyncSandbox
from .._errors import CofferdamError, RefusedError
from .._results import Result
from .._settings import SandboxSettings
from .._sync import Runner, Sandbox
from ._shared import DAY, NOT_STARTED, TASK_SETTINGS, SharedRunners, describe_end, output_with_gap

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_runners = SharedRunners(Runner)

_FILE_ERRORS = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
    errno.ENAMETOOLONG: "invalid_path",
}


class CofferdamSandbox(BaseSandbox):
    """A backend for `create_deep_agent(backend=...)` that runs commands and keeps files in one sandbox.

    The keyword arguments are those of `Runner.sandbox`. The root file system is writable by default, and the image must
    have `python3`, which the base class's file tools run. Without `runner`, all backends of the process share one.
    """

    def __init__(self, runner: Runner | None = None, **settings: Unpack[SandboxSettings]) -> None:
        self._id = f"cofferdam-{uuid.uuid4().hex}"
        # The base class reads a file through a command's output, so the limit must leave room for that.
        defaults: SandboxSettings = {**TASK_SETTINGS, "timeout": 120, "output_limit": "16m"}
        self.sandbox: Sandbox = (runner or _runners.get({})).sandbox(**(defaults | settings))
        """The sandbox itself, for what deepagents' interface lacks, such as snapshots."""
        self._async_sandbox = AsyncSandbox.borrow(self.sandbox)

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            return _response(self.sandbox.run(command, merge_output=True, timeout=_timeout(timeout)))
        except CofferdamError as error:
            return _not_started(error)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # The base class would use a thread, and then cancelling the task would leave the command running.
        try:
            return _response(await self._async_sandbox.run(command, merge_output=True, timeout=_timeout(timeout)))
        except CofferdamError as error:
            return _not_started(error)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def close(self) -> None:
        """Removes the container."""
        self.sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.sandbox.write_file(_absolute(path), content)
        except (OSError, ValueError) as error:
            return FileUploadResponse(path=path, error=_file_error(error))
        return FileUploadResponse(path=path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path=path, content=self.sandbox.read_file(_absolute(path)))
        except (OSError, ValueError) as error:
            return FileDownloadResponse(path=path, error=_file_error(error))


def _timeout(seconds: int | None) -> int | None:
    """To deepagents, 0 means no timeout."""
    return None if seconds is None else min(seconds or DAY, DAY)


def _response(result: Result) -> ExecuteResponse:
    output = output_with_gap(result)
    if note := describe_end(result):
        output += f"\n[{note}]"
    exit_code = 124 if result.status == "timed_out" else result.exit_code
    return ExecuteResponse(output=output, exit_code=exit_code, truncated=result.truncated)


def _not_started(error: CofferdamError) -> ExecuteResponse:
    """Tells the model of a fault that it can mend. A sandbox that is gone is for the application to handle."""
    if error.code not in NOT_STARTED:
        raise error
    return ExecuteResponse(output=f"Error: {error}", exit_code=126)


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise OSError(errno.ENOTDIR, "not an absolute path")
    return path


def _file_error(error: OSError | ValueError) -> str:
    if isinstance(error, RefusedError):
        return "permission_denied"
    return _FILE_ERRORS.get(getattr(error, "errno", None) or 0, str(error))
