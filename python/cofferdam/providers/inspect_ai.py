"""The sandbox provider for Inspect, which `sandbox="cofferdam"` selects."""

from __future__ import annotations

import errno
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    is_compose_yaml,
    is_dockerfile,
    sandboxenv,
    subprocess,
)
from pydantic import BaseModel, field_validator

from .._async import AsyncRunner, AsyncSandbox
from .._errors import CofferdamError, InvalidRequestError
from .._results import Result
from .._settings import SandboxSettings
from ._shared import DAY, NOT_STARTED, TASK_SETTINGS, SharedRunners, describe_end, output_with_gap

_FILE_TIMEOUT = 600
_runners = SharedRunners(AsyncRunner, max_read="1g")


class CofferdamConfig(BaseModel, frozen=True, extra="forbid"):
    """The configuration of a sample's sandbox. A string in its place is a Dockerfile's path or an image's name."""

    image: str | None = None
    dockerfile: str | None = None
    """A Dockerfile to build in place of `image`, with its folder as the context."""
    user: str | None = None
    """The default user of commands and files. If it is None, that is the image's."""
    allow_root: bool = True
    """Whether a task's code may name another `user`, root included. Inspect's own tools work best with that."""
    settings: dict[str, Any] = {}
    """Keyword arguments of `Runner.sandbox`, such as {"memory": "8g", "allow_host": ["example.org"]}."""
    runner: dict[str, Any] = {}
    """Keyword arguments of `Runner`, such as {"engine": "docker-api"}."""

    @field_validator("dockerfile")
    @classmethod
    def _make_absolute(cls, path: str | None) -> str | None:
        """Inspect makes a task in the task's folder, and calls the provider in another."""
        return path and os.path.abspath(path)

    @field_validator("settings", "runner")
    @classmethod
    def _reject_own_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        if misplaced := sorted(values.keys() & {"image", "user"}):
            raise ValueError(f"{misplaced[0]} is a field of CofferdamConfig itself")
        return values

    def __hash__(self) -> int:
        return hash((self.image, self.dockerfile, self.user, self.allow_root))


def _read_config(config: SandboxEnvironmentConfigType | None) -> CofferdamConfig:
    if config is None:
        return CofferdamConfig()
    if isinstance(config, CofferdamConfig):
        if config.image and config.dockerfile:
            raise ValueError("give image or dockerfile, not both")
        return config
    if not isinstance(config, str) or is_compose_yaml(config):
        raise ValueError('cofferdam takes no compose file; name an image or a Dockerfile, as in ("cofferdam", IMAGE)')
    if is_dockerfile(config) or os.path.isfile(config):
        return CofferdamConfig(dockerfile=config)
    return CofferdamConfig(image=config)


@dataclass(frozen=True)
class _Plan:
    """How to open the sandboxes of one configuration."""

    settings: SandboxSettings
    user: str | None
    """The user to name for each command, if that is not the sandbox's own."""


_plans: dict[CofferdamConfig, _Plan] = {}


async def _build(dockerfile: str, client: str) -> str:
    path = Path(dockerfile).resolve()
    if not path.is_file():
        raise FileNotFoundError(errno.ENOENT, "There is no such Dockerfile", str(path))
    image = "cofferdam-inspect:" + hashlib.sha256(bytes(path)).hexdigest()[:16]
    build = [client, "build", "--tag", image, "--file", str(path), str(path.parent)]
    if not (await subprocess(build, capture_output=False)).success:
        raise RuntimeError(f"{path} could not be built; the build's output says why")
    return image


async def _find_default_user(runner: AsyncRunner, settings: SandboxSettings) -> str:
    """Returns the user whom commands run as under these settings. Asking the image works on every engine."""
    async with runner.sandbox(**settings) as box:
        status = await box.read_file("/proc/self/status")
    fields = {name: values.split() for name, values in re.findall(r"^(\w+):(.*)$", status.decode(), re.MULTILINE)}
    uid, gid = fields["Uid"][0], fields["Gid"][0]
    # A user that is named without a group also gets its other groups.
    return uid if set(fields["Groups"]) - {gid} else f"{uid}:{gid}"


async def _make_plan(config: CofferdamConfig) -> _Plan:
    image = config.image
    if config.dockerfile:
        image = await _build(config.dockerfile, config.runner.get("docker", "docker"))
    defaults = {**TASK_SETTINGS, "timeout": _FILE_TIMEOUT}
    settings = cast(SandboxSettings, {**defaults, **config.settings, "image": image, "user": config.user})
    # This also pulls the image, and fails before any sample if it cannot run.
    user = await _find_default_user(_runners.get(config.runner), settings)
    if not config.allow_root or user.partition(":")[0] == "0":
        return _Plan(settings, None)
    return _Plan({**settings, "user": "root"}, user)


@sandboxenv(name="cofferdam")
class CofferdamSandboxEnvironment(SandboxEnvironment):
    """One sandbox for each sample, from an image as it was built, with no network unless the settings give it one."""

    def __init__(self, sandbox: AsyncSandbox, user: str | None = None) -> None:
        super().__init__()
        self.sandbox = sandbox
        """The sandbox itself, for what Inspect's interface lacks, such as snapshots."""
        self._user = user

    @classmethod
    def config_files(cls) -> list[str]:
        # Compose files are listed so that a task which has one is refused, instead of run in another image.
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return CofferdamConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 2 * len(os.sched_getaffinity(0))

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        parsed = _read_config(config)
        _plans[parsed] = await _make_plan(parsed)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        parsed = _read_config(config)
        if parsed not in _plans:
            await cls.task_init(task_name, config)
        plan = _plans[parsed]
        return {"default": cls(await _runners.get(parsed.runner).sandbox(**plan.settings), plan.user)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        # The request is sent before the first await, so the container goes even if this task is being cancelled.
        for environment in environments.values():
            await environment.as_type(cls).sandbox.close()

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncRunner() as runner:
            print(f"Removed {await runner.sweep()} containers that dead processes had left.")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            result = await self.sandbox.run(
                cmd,
                stdin=input,
                cwd=cwd,
                env=env,
                user=user or self._user,
                timeout=min(timeout or DAY, DAY),
                output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
            )
        except CofferdamError as error:
            await self._raise_for_inspect(error, user)
            # As with `docker exec`, a model reads why its command could not start, such as a folder that is gone.
            return ExecResult(success=False, returncode=126, stdout="", stderr=str(error))
        return _exec_result(cmd, result, timeout)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        try:
            await self.sandbox.write_file(file, contents, user=self._user if user is None else user)
        except CofferdamError as error:
            await self._raise_for_inspect(error, user)
            raise

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            data = await self.sandbox.read_file(file, length=limit + 1, user=self._user if user is None else user)
        except CofferdamError as error:
            await self._raise_for_inspect(error, user)
            raise
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    async def _raise_for_inspect(self, error: CofferdamError, user: str | None) -> None:
        """Raises Inspect's own exception for an error, if it has one."""
        if error.code not in (*NOT_STARTED, "refused"):
            raise SandboxUnavailableError(str(error)) from error
        if error.code == "invalid_request" and user is not None:
            # If this request is invalid too, the user is at fault.
            try:
                await self.sandbox.stat("/", user=user)
            except InvalidRequestError:
                raise SandboxUserUnsupportedError(str(error)) from error


def _exec_result(cmd: list[str], result: Result, timeout: int | None) -> ExecResult[str]:
    if result.status == "timed_out":
        limit = f"after {timeout or DAY} seconds" if result.limit_hit == "wall_time" else f"at its {result.limit_hit}"
        output = output_with_gap(result)
        raise SandboxTimeoutError(f"Command timed out {limit}", output or None, reason="command")
    if result.truncated:
        output = output_with_gap(result)
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, output)
    if result.exit_code == 126 and result.stderr == f"cofferdam: {cmd[0]}: Permission denied\n":
        raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
    note = describe_end(result)
    return ExecResult(
        success=result.succeeded,
        returncode=137 if result.exit_code is None else result.exit_code,
        stdout=result.stdout,
        stderr=result.stderr + (f"cofferdam: {note}\n" if note else ""),
    )
