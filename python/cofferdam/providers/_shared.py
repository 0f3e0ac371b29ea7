"""What the providers have in common."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from .._async import AsyncRunner
from .._results import Result
from .._settings import SandboxSettings
from .._sync import Runner

DAY = 24 * 60 * 60
"""In seconds. It is the longest timeout that the program accepts by default, and so stands for none."""

TASK_SETTINGS: SandboxSettings = {
    "as_built": True,
    # Builds and test suites need more than the library's defaults.
    "memory": "2g",
    "pids": 1024,
    # A model may think, or wait for its rate limit, for long. The sandbox still goes when this process does.
    "idle_timeout": 7 * DAY,
    "lifetime": 7 * DAY,
    "queue_timeout": DAY,
}

NOT_STARTED = ("invalid_request", "start_failed")
"""The error codes of a command that could not start in a sandbox that still works. A model can mend those."""

R = TypeVar("R", Runner, AsyncRunner)


class SharedRunners(Generic[R]):
    """One runner for each set of options, so that all of a process's sandboxes share its limits on memory and jobs."""

    def __init__(self, kind: type[R], **defaults: Any) -> None:
        self._kind: type[R] = kind
        self._defaults = {"pull": "missing", **defaults}
        self._lock = threading.Lock()
        self._runners: dict[str, R] = {}

    def get(self, options: Mapping[str, Any]) -> R:
        key = json.dumps(dict(options), sort_keys=True, default=str)
        with self._lock:
            if key not in self._runners or self._runners[key].closed:
                self._runners[key] = self._kind(**{**self._defaults, **options})
            return self._runners[key]


def output_with_gap(result: Result) -> str:
    """Returns stdout and then stderr, with a line that tells the model where some of stdout was left out."""
    missing = result.stdout_bytes - len(result.raw_stdout)
    if missing <= 0:
        return result.stdout + result.stderr
    middle = len(result.raw_stdout) // 2
    start, end = (part.decode(errors="replace") for part in (result.raw_stdout[:middle], result.raw_stdout[middle:]))
    return f"{start}\n[{missing} bytes of output left out]\n{end}{result.stderr}"


def describe_end(result: Result) -> str:
    """Returns what a model should know about a run that its output and exit code do not show, or an empty string."""
    notes = [warning.text for warning in result.warnings]
    if result.status == "timed_out":
        notes.append(f"the command timed out after {result.duration:.0f} s, and was stopped")
    elif result.status == "out_of_memory":
        notes.append("the command ran out of memory, and was killed")
    elif result.oom_killed:
        notes.append("a process ran out of memory, and was killed")
    return "; ".join(notes)
