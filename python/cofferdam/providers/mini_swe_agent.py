"""The environment for mini-swe-agent, which runs a task's image as it was built."""

from __future__ import annotations

import os
import platform
from typing import Any, cast

from minisweagent.exceptions import Submitted
from minisweagent.utils.serialize import recursive_merge
from pydantic import BaseModel

from .._errors import CofferdamError
from .._settings import SandboxSettings
from .._sync import Runner
from ._shared import NOT_STARTED, TASK_SETTINGS, SharedRunners, describe_end, output_with_gap

_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_runners = SharedRunners(Runner)


class CofferdamEnvironmentConfig(BaseModel, extra="forbid"):
    """The fields up to `interpreter` mean what they do for mini-swe-agent's Docker environment."""

    image: str
    cwd: str = ""
    """If it is empty, commands start in the image's working directory."""
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: float = 30
    interpreter: list[str] = ["bash", "-lc"]
    settings: dict[str, Any] = {}
    """Keyword arguments of `Runner.sandbox`, such as {"memory": "8g"}."""
    runner: dict[str, Any] = {}
    """Keyword arguments of `Runner`, such as {"engine": "docker-api"}."""


class CofferdamEnvironment:
    """Select it with `environment_class: cofferdam.providers.mini_swe_agent.CofferdamEnvironment`.

    The container goes at `cleanup`, or else when the object is dropped or the process ends.
    """

    def __init__(self, **config: Any) -> None:
        self.config = CofferdamEnvironmentConfig(**config)
        # A submission is a command's output, so the limit must leave room for a large patch.
        defaults = {**TASK_SETTINGS, "output_limit": "16m"}
        settings = cast(SandboxSettings, {**defaults, **self.config.settings, "image": self.config.image})
        self.sandbox = _runners.get(self.config.runner).sandbox(**settings)
        """The sandbox itself, for what mini-swe-agent's interface lacks, such as files and snapshots."""
        if self.config.cwd:
            self._make_folder(self.config.cwd)

    def _make_folder(self, path: str) -> None:
        """Makes the working directory if the image lacks it, as `docker run --workdir` does."""
        try:
            self.sandbox.stat(path)
        except FileNotFoundError:
            if not (made := self.sandbox.run(["mkdir", "-p", "--", path])).succeeded:
                self.cleanup()
                raise ValueError(f"cwd is not in the image, and cannot be made: {made.stderr.strip()}") from None

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None) -> dict[str, Any]:
        """Runs one of the model's commands. It raises `Submitted` if that hands the task in."""
        forwarded = {name: os.environ[name] for name in self.config.forward_env if name in os.environ}
        try:
            result = self.sandbox.run(
                [*self.config.interpreter, action.get("command", "")],
                cwd=cwd or self.config.cwd,
                env=forwarded | self.config.env,
                timeout=timeout or self.config.timeout,
                merge_output=True,
            )
        except CofferdamError as error:
            # With a sandbox that is gone, it would only use up its budget.
            if error.code not in NOT_STARTED:
                raise
            return _observation("", -1, f"The command could not start: {error}")
        output = output_with_gap(result)
        first_line, _, submission = output.lstrip().partition("\n")
        if first_line.strip() == _SUBMIT and result.succeeded:
            if result.truncated:
                return _observation("", -1, f"The submission of {result.stdout_bytes} bytes is too large.")
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        returncode = -1 if result.status == "timed_out" or result.exit_code is None else result.exit_code
        return _observation(output, returncode, describe_end(result))

    def get_template_vars(self, **variables: Any) -> dict[str, Any]:
        return recursive_merge(self.config.model_dump(), platform.uname()._asdict(), variables)

    def serialize(self) -> dict[str, Any]:
        # Trajectories get published, and the bridge's headers are credentials.
        secret = {"api_headers"}
        config = self.config.model_dump(mode="json", exclude={"settings": secret, "runner": secret})
        name = f"{type(self).__module__}.{type(self).__name__}"
        return {"info": {"config": {"environment": config, "environment_type": name}}}

    def cleanup(self) -> None:
        """Removes the container."""
        self.sandbox.close()


def _observation(output: str, returncode: int, problem: str) -> dict[str, Any]:
    return {"output": output, "returncode": returncode, "exception_info": problem}


def swebench() -> None:
    """Runs mini-swe-agent's SWE-bench runner, with this environment in place of its Docker environment.

    That runner gives a task's image only to the environments that it knows by name.
    """
    from minisweagent import environments
    from minisweagent.run.benchmarks.swebench import app

    environments._ENVIRONMENT_MAPPING["docker"] = f"{__spec__.name}.{CofferdamEnvironment.__name__}"
    app()


if __name__ == "__main__":
    swebench()
