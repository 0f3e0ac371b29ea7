"""Every call to the program or a service, written once. `_sync` and `_async` add only the way to wait."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from . import _results
from ._backend import Copies, Listening
from ._errors import CofferdamError, make_error
from ._fields import CommandSettings, HostPath, Seconds, Settings
from ._handles import CommandHandle, ForwardHandle, Handle, SandboxHandle, StartedHandle
from ._results import (
    Chunk,
    FileInfo,
    Json,
    OutputSlice,
    ProcessInfo,
    Result,
    SandboxInfo,
    SandboxReport,
    StoredFile,
    StoredTree,
    Stream,
    SyncReport,
    Usage,
)
from ._settings import (
    CommandLine,
    SandboxSettings,
    command_field,
    data_field,
    host_path,
    milliseconds,
    mode_text,
    optional_seconds,
    request_fields,
)
from ._steps import Call, Opened, Steps

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
_log = logging.getLogger("cofferdam")


def _nothing(_: object) -> None:
    return None


def _unchanged(fields: Json) -> Json:
    return fields


# Commands


def _waited_result(fields: Json) -> Result:
    result = _results.read_result(fields)
    if "error_code" in fields or "errno" in fields:
        raise make_error(fields["error"], fields, result)
    return result


def _run_result(fields: Json) -> Result:
    result = _waited_result(fields)
    # A caller who cancels a run does not get here.
    if result.status == "cancelled":
        raise make_error(fields["error"] or "the run was cancelled", {"error_code": "cancelled"}, result)
    return result


def _run(self: Handle, fields: Json) -> Steps[Result]:
    copies = yield from self._backend.files.for_request(fields)
    answer = yield self._call("run", fields, _unchanged)
    return _run_result((yield from copies.finish(answer)))


def run(self: Handle, command: CommandLine, **settings: Unpack[CommandSettings]) -> Steps[Result]:
    """Runs a script, or a list of a program and its arguments, to its end.

    A command that fails, times out or is refused gives a `Result`, and no exception. Interrupting or cancelling the
    call kills the command.
    """
    return _run(self, command_field(command) | request_fields(settings, CommandSettings))


def _source_field(source: str) -> Json:
    try:
        source.encode()
    except UnicodeEncodeError:
        # JSON cannot hold a lone surrogate. Python itself refuses these bytes, so the result has its error.
        return data_field("python", source.encode(errors="surrogatepass"))
    return data_field("python", source)


def python(
    self: Handle,
    source: str | None = None,
    *,
    file: HostPath | None = None,
    module: str | None = None,
    args: Sequence[HostPath] = (),
    **settings: Unpack[CommandSettings],
) -> Steps[Result]:
    """Runs `python3 -c source`, `python3 file` or `python3 -m module`, with `args`. `file` is in the container.

    Under `clean` and `reuse`, and in a sandbox, it starts warm. With `interpreter`, the source is a cell of the
    sandbox's persistent Python of that name, and the result has `outputs` and `exception`.
    """
    if [source, file, module].count(None) != 2:
        raise TypeError("give one of source, file and module")
    if isinstance(args, (str, bytes)):
        raise TypeError("args must be a list")
    program = {"python_file": file, "python_module": module} if source is None else _source_field(source)
    return _run(self, program | {"args": list(args)} | request_fields(settings, CommandSettings))


def _start(self: Handle, method: str, program: Json, settings: CommandSettings) -> Steps[tuple[Opened, Copies]]:
    fields = program | request_fields(settings, CommandSettings)
    copies = yield from self._backend.files.for_request(fields)
    call = self._call(method, fields, _unchanged)
    return Opened(call.connection, (yield call)["command"]), copies


def start(self: Handle, command: CommandLine, settings: CommandSettings) -> Steps[tuple[Opened, Copies]]:
    return _start(self, "start", command_field(command), settings)


def start_python(self: Handle, source: str, settings: CommandSettings) -> Steps[tuple[Opened, Copies]]:
    return _start(self, "start", _source_field(source), settings)


def spawn(
    self: Handle, command: CommandLine, terminal: tuple[int, int] | None, settings: CommandSettings
) -> Steps[tuple[Opened, Copies]]:
    fields = command_field(command)
    if terminal is not None:
        fields["rows"], fields["columns"] = terminal
    return _start(self, "spawn", fields, settings)


def read(self: CommandHandle, timeout: Seconds | None = None) -> Call[Chunk | None]:
    """Returns the next piece of output, or None at its end. After `timeout` it raises TimeoutError, and loses nothing.

    The command is held up while about 256 KiB is unread, or 2 MiB in a long stream.
    """
    make_request = functools.partial(self._prepare, "command.read", {})
    try:
        request, renew = self._abandoned_reads.popleft(), make_request
    except IndexError:
        request, renew = make_request(), None
    keep = self._abandoned_reads.appendleft
    return Call(self._connection, request, _results.read_chunk, optional_seconds(timeout), keep, renew)


def read_log(
    self: Handle,
    offset: int = 0,
    *,
    stream: Stream = "stdout",
    max_bytes: int | None = None,
    timeout: Seconds | None = None,
) -> Call[OutputSlice | None]:
    """Waits for output at or after `offset`, and returns it. It returns None if the process has ended without any.

    Only the last `output_limit` bytes are kept. After `timeout` it raises TimeoutError.
    """
    params = {"stream": stream, "offset": offset, "max_bytes": max_bytes}
    return self._call("command.read_log", params, _results.read_slice, timeout)


def write(self: Handle, data: str | bytes) -> Call[None]:
    """Writes to stdin, and waits while the command does not read. It raises BrokenPipeError once stdin is closed."""
    return self._call("command.write", {"data_part": data}, _nothing)


def close_input(self: Handle) -> Call[None]:
    """Closes stdin after what has been written."""
    return self._call("command.close_input", {}, _nothing)


def send_signal(self: Handle, number: int) -> Call[None]:
    """Sends a signal to the command's process group."""
    return self._call("command.signal", {"signal": number}, _nothing)


def cancel(self: Handle) -> Call[None]:
    """Stops the command and every process that it started. `wait` tells when they have ended."""
    return self._call("command.cancel", {}, _nothing)


def wait(self: StartedHandle, timeout: Seconds | None = None) -> Steps[Result]:
    """Waits for the end. After `timeout` it raises TimeoutError, and the command goes on."""
    answer = yield self._call("command.wait", {}, _unchanged, timeout)
    return _waited_result((yield from self._copies.finish(answer)))


def stop(self: StartedHandle) -> Steps[None]:
    """Kills the command if it still runs, and waits for its end, unless the runner is closed."""
    if self._connection.is_open:
        self._connection.notify("command.cancel", self._address, self._address["command"])
        yield from self._copies.finish((yield self._call("command.wait", {}, _unchanged)))


def discard_output(self: Handle) -> Call[None]:
    """Says that nobody will `read`, so that the command is never held up. Its result still has the output."""
    return self._call("command.discard_output", {}, _nothing)


def resize(self: Handle, rows: int, columns: int) -> Call[None]:
    """Resizes the process's terminal."""
    return self._call("command.resize", {"rows": rows, "columns": columns}, _nothing)


# Sandboxes


_QUIET_WAIT = 10


def _warn_if_queued(runner: Handle) -> None:
    """A sandbox can wait for long, and only closing another one makes room, so the wait must not look like a hang."""
    with contextlib.suppress(CofferdamError):
        call = stats(runner)
        call.send()
        call.request.wait()
        if (state := call.value())["queued"]:
            _log.warning(
                "A sandbox waits for its turn, because %d runs and sandboxes hold %d MiB. "
                "Close some, or raise the runner's max_memory or jobs.",
                state["running"],
                state["reserved_memory_bytes"] >> 20,
            )


def open_sandbox(self: Handle, settings: SandboxSettings) -> Steps[tuple[Opened, str]]:
    return _new_sandbox(self, self, "sandbox.open", request_fields(settings, SandboxSettings))


def fork_sandbox(self: SandboxHandle, approval_token: str | None) -> Steps[tuple[Opened, str]]:
    opened, fork_id = yield from _new_sandbox(self, self._runner, "sandbox.fork", {"approval_token": approval_token})
    return opened._replace(lease=self._opened.lease), fork_id


def _new_sandbox(self: Handle, runner: Handle, method: str, params: Json) -> Steps[tuple[Opened, str]]:
    call = self._call(method, params, _unchanged)
    warning = threading.Timer(_QUIET_WAIT, _warn_if_queued, [runner])
    warning.daemon = True
    call.request.when_set(warning.cancel)
    warning.start()
    answer = yield call
    return Opened(call.connection, answer["sandbox"]), answer["id"]


def detach(self: SandboxHandle) -> Call[str]:
    """Leaves the sandbox open on its service, until its idle timeout or its lifetime. Returns the id for `attach`.

    This object then holds nothing, and takes no more calls.
    """

    def let_go() -> None:
        if "result" in request.response:
            self._is_detached = True
            self._release.detach()

    def read_id(answer: Json) -> str:
        let_go()
        return str(answer["id"])

    call = self._call("sandbox.detach", {}, read_id)
    request = call.request
    # The sandbox is detached even if the wait is interrupted.
    request.when_set(let_go)
    return call


def list_sandboxes(self: Handle) -> Call[list[SandboxInfo]]:
    """Lists the tenant's open sandboxes on a service, from all of its replicas."""
    return self._call("sandbox.list", {}, lambda answer: list(map(_results.read_sandbox_info, answer["sandboxes"])))


def _logged_sync_report(fields: Json) -> SyncReport:
    report = _results.read_sync_report(fields)
    # Many callers ignore the report, and the end of a `with` block shows it to nobody.
    if report.warning:
        _log.warning("%s", report.warning)
    return report


def close_sandbox(self: SandboxHandle) -> Call[SyncReport] | None:
    """Returns None if nothing is left to close."""
    if not self._opened.connection.is_open or self._release.detach() is None:
        return None
    self._end = self._prepare("sandbox.wait", {})
    self._connection.send(self._end)
    return self._call("sandbox.close", {}, _logged_sync_report)


def usage(self: SandboxHandle) -> Call[Usage]:
    """Returns what the sandbox has used so far, or in all if it has ended."""
    if self._end:
        return Call(self._connection, self._end, lambda end: _results.read_usage(end["usage"]), keep=_nothing)
    return self._call("sandbox.usage", {}, _results.read_usage)


def wait_for_sandbox(self: SandboxHandle, timeout: Seconds | None = None) -> Call[SandboxReport]:
    """Waits until the sandbox has ended for any cause. After `timeout` it raises TimeoutError."""
    if self._end:
        return Call(self._connection, self._end, _results.read_sandbox_report, keep=_nothing)
    return self._call("sandbox.wait", {}, _results.read_sandbox_report, timeout)


def forward(self: SandboxHandle, port: int, local_port: int) -> Steps[Listening]:
    return self._backend.forward(functools.partial(self._call, convert=_unchanged), self.id, port, local_port)


def close_forward(self: ForwardHandle) -> Steps[None]:
    if self._release.detach() is not None:
        yield from self._listening.close()


def sync(self: Handle) -> Call[SyncReport]:
    """Saves the changes to the sandbox's stored workspace, while its processes keep running."""
    return self._call("sandbox.sync", {}, _logged_sync_report)


def snapshot(self: Handle, image: str, *, approval_token: str | None = None) -> Call[str]:
    """Saves the sandbox's writable root and its home folder as the image `image`, and returns the image's id."""
    return self._call(
        "sandbox.snapshot", {"image": image, "approval_token": approval_token}, lambda answer: answer["id"]
    )


def processes(self: SandboxHandle) -> Call[list[tuple[Opened, Copies, ProcessInfo]]]:
    connection = self._connection

    def read_entry(entry: Json) -> tuple[Opened, Copies, ProcessInfo]:
        return Opened(connection, entry["command"]), Copies(), _results.read_process_info(entry)

    return self._call("sandbox.processes", {}, lambda answer: list(map(read_entry, answer["processes"])))


@dataclass(slots=True)
class _FileCall(Call[T]):
    path: str = ""

    def value(self) -> T:
        try:
            return Call.value(self)
        except OSError as error:
            # The message names the path at fault, which for a copy may be another one.
            _, names_path, cause = (error.strerror or "").partition(f" '{self.path}': ")
            if not names_path:
                raise
            raise OSError(error.errno, cause, self.path) from None


def _call_on_file(self: SandboxHandle, method: str, params: Json, convert: Callable[[Any], T]) -> Call[T]:
    path = os.fspath(params.pop("path"))
    # Surrogates from `list_files` stand for bytes that are not UTF-8.
    has_bytes = not path.isascii() and all("\udc80" <= c <= "\udcff" for c in path if "\ud800" <= c <= "\udfff")
    params |= data_field("path", path.encode(errors="surrogateescape") if has_bytes else path)
    if params["user"] is not None:
        params["user"] = str(params["user"])
    return _FileCall(self._connection, self._prepare(method, params), convert, path=path)


def _copy_call(self: SandboxHandle, method: str, params: Json) -> Callable[[Json], Call[Json]]:
    return lambda host_side: _call_on_file(self, method, params | host_side, _unchanged)


def _file(path: HostPath, user: str | int | None, approval_token: str | None) -> Json:
    return {"path": path, "user": user, "approval_token": approval_token}


def read_file(
    self: SandboxHandle,
    path: HostPath,
    *,
    offset: int = 0,
    length: int | None = None,
    user: str | int | None = None,
    approval_token: str | None = None,
) -> Call[bytes]:
    """Returns a file's content, or up to `length` bytes of it from `offset`. The runner's `max_read` limits it."""
    params = _file(path, user, approval_token) | {"offset": offset, "length": length}
    return _call_on_file(self, "file.read", params, lambda answer: answer["data"])


def write_file(
    self: SandboxHandle,
    path: HostPath,
    data: str | bytes,
    *,
    mode: int | None = None,
    user: str | int | None = None,
    approval_token: str | None = None,
) -> Call[None]:
    """Creates or atomically replaces a file, with any missing folders. Without `mode`, a file keeps its permissions."""
    params = _file(path, user, approval_token) | {"data_part": data}
    return _call_on_file(self, "file.write", params | {"mode": None if mode is None else mode_text(mode)}, _nothing)


def stat(
    self: SandboxHandle, path: HostPath, *, user: str | int | None = None, approval_token: str | None = None
) -> Call[FileInfo]:
    """Describes a file. For a symbolic link, it describes the link itself."""
    return _call_on_file(self, "file.stat", _file(path, user, approval_token), _results.read_file_info)


def list_files(
    self: SandboxHandle, path: HostPath = ".", *, user: str | int | None = None, approval_token: str | None = None
) -> Call[list[FileInfo]]:
    """Lists a folder, sorted by name."""
    params = _file(path, user, approval_token)
    return _call_on_file(
        self, "file.list", params, lambda answer: list(map(_results.read_file_info, answer["entries"]))
    )


def remove(
    self: SandboxHandle,
    path: HostPath,
    *,
    recursive: bool = False,
    user: str | int | None = None,
    approval_token: str | None = None,
) -> Call[None]:
    """Removes a file, a link or a folder, which must be empty unless `recursive` is set."""
    return _call_on_file(self, "file.remove", _file(path, user, approval_token) | {"recursive": recursive}, _nothing)


def copy_in(
    self: SandboxHandle,
    source: HostPath,
    folder: HostPath = ".",
    *,
    user: str | int | None = None,
    approval_token: str | None = None,
) -> Steps[list[str]]:
    """Copies a host file, or a host folder's content, into `folder`. Returns the special files that it has skipped."""
    make_call = _copy_call(self, "file.copy_in", _file(folder, user, approval_token))
    return list((yield from self._backend.files.copy_in(host_path(source), make_call))["skipped"])


def copy_out(
    self: SandboxHandle,
    source: HostPath,
    folder: HostPath,
    *,
    user: str | int | None = None,
    approval_token: str | None = None,
) -> Steps[list[str]]:
    """Copies a file, or a folder's content, into the host's `folder`. Returns the special files that it has skipped."""
    make_call = _copy_call(self, "file.copy_out", _file(source, user, approval_token))
    return list((yield from self._backend.files.copy_out(host_path(folder), make_call))["skipped"])


# The runner


def shut_down(self: Handle, grace: Seconds | None) -> Steps[None]:
    """Ends the work of all the runner's connections side by side."""
    params = {"within_ms": None if grace is None else milliseconds(grace)}
    calls = [Call(each, each.prepare("shutdown", params), _nothing) for each in self._backend.connections()]
    calls = [call for call in calls if call.connection.is_open]
    for call in calls:
        with contextlib.suppress(CofferdamError):  # The wait below raises it again.
            call.send()
    for call in calls:
        try:
            yield call
        except CofferdamError:
            # A service that drains may close the connection at any time.
            if not call.connection.needs_successor:
                raise


def end_runner(self: Handle) -> Steps[None]:
    """Waits until nothing of the runner is left."""
    for ended in self._backend.begin_close():
        yield ended


def prewarm(self: Handle, count: int, **settings: Unpack[Settings]) -> Call[int]:
    """Keeps `count` containers ready from now on for commands with these settings. Returns how many are ready.

    With a `preload` list, even an empty one, they are containers for `python`.
    """
    params = request_fields(settings, Settings) | {"count": count}
    return self._call("prewarm", params, lambda answer: answer["containers"])


def stats(self: Handle) -> Call[Json]:
    """Returns the runner's gauges and counters, as docs/reference/serve.md lists them."""
    return self._call("stats", {}, _unchanged)


def metrics(self: Handle) -> Call[str]:
    """Returns the statistics in Prometheus's text format."""
    return self._call("metrics", {}, lambda answer: answer["text"])


def probe(self: Handle, *, refresh: bool = False) -> Call[Json]:
    """Checks that the container engine answers, and returns its version and which limits it enforces."""
    return self._call("probe", {"refresh": refresh}, _unchanged)


def sweep(self: Handle) -> Call[int]:
    """Removes the containers that dead processes have left, and returns how many."""
    return self._call("sweep", {}, lambda answer: answer["containers"])


def create_network(self: Handle, name: str, *, connect_peers: bool = False) -> Call[str]:
    """Creates an internal Docker network for the setting `network`, and returns the host's address on it.

    Its containers reach each other only with `connect_peers`.
    """
    params = {"name": name, "connect_peers": connect_peers}
    return self._call("network.create", params, lambda answer: answer["gateway"])


def build_image(self: Handle, image: str | None = None, *, base: str | None = None) -> Call[str]:
    """Builds the sandbox image, which takes minutes, and returns the log. `cofferdam image build` shows progress."""
    return self._call("image.build", {"image": image, "base": base}, lambda answer: answer["log"])


def pull_image(self: Handle, image: str) -> Call[str]:
    """Pulls an image, with progress on stderr, and returns its id."""
    return self._call("image.pull", {"image": image}, lambda answer: answer["id"])


def import_image(self: Handle, image: str | None = None, *, archive: HostPath | None = None) -> Call[str]:
    """Takes an image into the oci engine, from Docker or Podman or else from `archive`, and returns its id."""
    params = {"image": image, "archive": None if archive is None else host_path(archive)}
    return self._call("image.import", params, lambda answer: answer["id"])


def remove_image(self: Handle, image: str) -> Call[None]:
    """Removes a name from the oci engine's store, and its image if that has no other name."""
    return self._call("image.remove", {"image": image}, _nothing)


def remove_snapshots(
    self: Handle, *, name: str | None = None, include_named: bool = False, older_than: Seconds = 0
) -> Call[list[str]]:
    """Removes images that `Sandbox.snapshot` made, by default those that have lost their name. Returns their ids."""
    params = {"name": name, "include_named": include_named, "older_than_ms": milliseconds(older_than)}
    return self._call("image.remove_snapshots", params, lambda answer: answer["removed"])


# Stored workspaces


def _log_warning(answer: Json) -> None:
    if answer["warning"]:
        _log.warning("%s", answer["warning"])


def _tree(tenant: str, workspace_name: str | None, snapshot: str | None) -> Json:
    return {"tenant": tenant, "workspace_name": workspace_name, "snapshot": snapshot}


def import_workspace(
    self: Handle, tenant: str, source: HostPath, *, workspace_name: str | None = None
) -> Steps[SyncReport]:
    """Adds a host folder's content to the tenant's workspace."""
    params = {"tenant": tenant, "workspace_name": workspace_name}
    answer = yield from self._backend.files.import_folder(
        host_path(source), lambda host_side: self._call("workspace.import", params | host_side, _unchanged)
    )
    return _results.read_sync_report(answer)


def export_workspace(
    self: Handle, tenant: str, folder: HostPath, *, snapshot: str | None = None, workspace_name: str | None = None
) -> Steps[None]:
    """Writes a workspace or a snapshot to a host folder that is empty or missing."""
    params = _tree(tenant, workspace_name, snapshot)
    answer = yield from self._backend.files.export(
        host_path(folder), lambda host_side: self._call("workspace.export", params | host_side, _unchanged)
    )
    _log_warning(answer)


def list_workspace(
    self: Handle, tenant: str, *, snapshot: str | None = None, workspace_name: str | None = None
) -> Call[list[StoredFile]]:
    """Lists the entries of a workspace or a snapshot."""
    params = _tree(tenant, workspace_name, snapshot)
    return self._call("workspace.list", params, lambda answer: list(map(_results.read_stored_file, answer["files"])))


def catalogue(self: Handle) -> Call[list[StoredTree]]:
    """Lists every workspace and snapshot."""
    return self._call(
        "workspace.catalogue", {}, lambda answer: list(map(_results.read_stored_tree, answer["workspaces"]))
    )


def snapshot_workspace(self: Handle, tenant: str, snapshot: str, *, workspace_name: str | None = None) -> Call[None]:
    """Keeps the workspace, with any unsynced work, under the name `snapshot`."""
    return self._call("workspace.snapshot", _tree(tenant, workspace_name, snapshot), _log_warning)


def restore_workspace(self: Handle, tenant: str, snapshot: str, *, workspace_name: str | None = None) -> Call[None]:
    """Replaces the workspace with a snapshot."""
    return self._call("workspace.restore", _tree(tenant, workspace_name, snapshot), _log_warning)


def fork_workspace(
    self: Handle,
    tenant: str,
    new_tenant: str,
    *,
    snapshot: str | None = None,
    workspace_name: str | None = None,
    new_workspace_name: str | None = None,
) -> Call[None]:
    """Gives `new_tenant`, which may be the same tenant, a copy of a workspace or a snapshot."""
    copy = {"new_tenant": new_tenant, "new_workspace_name": new_workspace_name}
    return self._call("workspace.fork", _tree(tenant, workspace_name, snapshot) | copy, _log_warning)


def remove_workspace(
    self: Handle, tenant: str, *, snapshot: str | None = None, workspace_name: str | None = None
) -> Call[None]:
    """Deletes a snapshot, or else the workspace without its snapshots."""
    return self._call("workspace.remove", _tree(tenant, workspace_name, snapshot), _log_warning)


def collect_garbage(self: Handle) -> Call[int]:
    """Deletes the content that no workspace or snapshot has, and returns its size."""
    return self._call("workspace.collect", {}, lambda answer: answer["freed_bytes"])
