"""The exceptions, and how the program's errors become them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._results import Result


class CofferdamError(Exception):
    """Cofferdam or the container engine has failed. A command that fails is not an error: its `Result` tells."""

    def __init__(self, message: str, code: str = "", result: Result | None = None, approval_id: str | None = None):
        super().__init__(message)
        self.code = code
        """The name of the library's error code, such as "image_missing", or "cancelled"."""
        self.result = result
        """For a run, its result, which has the output so far."""
        self.approval_id = approval_id
        """For an operation that needs approval, the id to give to `cofferdam policy approve`."""


class InvalidRequestError(CofferdamError, ValueError):
    """An argument or an option is not valid."""


class WaitTimeoutError(CofferdamError, TimeoutError):
    """A run waited too long for its turn, its workspace or its container. A command's own timeout is no error."""


class RefusedError(CofferdamError, PermissionError):
    """The policy has refused a file operation, the opening of a sandbox, a snapshot, a fork or a pull."""


class ProgramError(CofferdamError, ConnectionError):
    """The `cofferdam` program has ended or did not start, or the runner has been closed."""


_CLASSES: dict[str, type[CofferdamError]] = {
    "invalid_request": InvalidRequestError,
    "queue_timeout": WaitTimeoutError,
    "start_timeout": WaitTimeoutError,
    "workspace_busy": WaitTimeoutError,
    "refused": RefusedError,
}


def make_error(message: str, details: dict[str, Any], result: Result | None = None) -> Exception:
    """Returns the exception for an error whose `details` have an `errno` or an `error_code`."""
    if number := details.get("errno"):
        # This gives FileNotFoundError and its like.
        return OSError(number, message or os.strerror(number))
    code = details.get("error_code", "")
    return _CLASSES.get(code, CofferdamError)(message, code, result, details.get("approval_id"))
