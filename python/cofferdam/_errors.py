"""The exceptions, and how the program's errors become them."""

from __future__ import annotations

import errno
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
    """The policy has refused a file operation, the opening of a sandbox, a snapshot, a fork or a pull.

    A service raises it too for a key that it does not know, and for a call beyond the key's bounds.
    """


class ProgramError(CofferdamError, ConnectionError):
    """The `cofferdam` program has ended or did not start, a service cannot be reached, or the runner is closed."""


_CLASSES: dict[str, type[CofferdamError]] = {
    "invalid_request": InvalidRequestError,
    "queue_timeout": WaitTimeoutError,
    "start_timeout": WaitTimeoutError,
    "workspace_busy": WaitTimeoutError,
    "refused": RefusedError,
    "forbidden": RefusedError,
}
_LINUX_ERRORS = {
    11: "EAGAIN",
    35: "EDEADLK",
    36: "ENAMETOOLONG",
    38: "ENOSYS",
    39: "ENOTEMPTY",
    40: "ELOOP",
    71: "EPROTO",
    75: "EOVERFLOW",
    95: "EOPNOTSUPP",
    104: "ECONNRESET",
    110: "ETIMEDOUT",
    111: "ECONNREFUSED",
    116: "ESTALE",
    122: "EDQUOT",
    125: "ECANCELED",
}
"""The errors of files and commands that have other numbers on other systems."""


def own_errno(number: int) -> int:
    """Returns this system's number for an error of the program, which runs on Linux."""
    return getattr(errno, _LINUX_ERRORS.get(number, ""), number)


def make_error(message: str, details: dict[str, Any], result: Result | None = None) -> Exception:
    """Returns the exception for an error whose `details` have an `errno` or an `error_code`."""
    if number := own_errno(details.get("errno") or 0):
        # This gives FileNotFoundError and its like.
        return OSError(number, message or os.strerror(number))
    code = details.get("error_code", "")
    return _CLASSES.get(code, CofferdamError)(message, code, result, details.get("approval_id"))
