"""What the calls return. Times are in seconds, and sizes in bytes."""

from __future__ import annotations

from base64 import b64decode
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from ._errors import own_errno

Json = dict[str, Any]
Status = Literal[
    "exited", "signaled", "timed_out", "out_of_memory", "cancelled", "blocked", "approval_required", "error"
]
Stream = Literal["stdout", "stderr"]


def _name(fields: Json, name: str) -> str:
    """Returns a file's name. Bytes that are not UTF-8 become surrogates, as they do in `os.listdir`."""
    encoded = fields.get(name + "_base64")
    return str(fields[name]) if encoded is None else b64decode(encoded).decode(errors="surrogateescape")


@dataclass(frozen=True)
class SyncReport:
    """The paths that a sync or an import has changed in a stored workspace."""

    created: list[str]
    modified: list[str]
    deleted: list[str]
    skipped: list[str]
    """FIFOs, sockets and devices, which are never stored."""
    hard_links: list[str] = field(default_factory=list)
    """Hard links to a new or changed file, which are stored as separate files."""
    warning: str | None = None
    """The files that kept changing during `sync`. When a sandbox closes, the warnings that no result has had."""


def read_sync_report(fields: Json) -> SyncReport:
    return SyncReport(
        fields["created"],
        fields["modified"],
        fields["deleted"],
        fields["skipped"],
        fields.get("hard_links", []),
        fields.get("warning"),
    )


@dataclass(frozen=True)
class RunWarning:
    """Something that went wrong in a run without ending it."""

    code: str
    text: str
    path: str | None = None
    """For "file_not_fetched", the path that `collect` or `copy_out` named."""
    errno: int | None = None


@dataclass(frozen=True)
class CellException:
    """The exception that ended a cell."""

    name: str
    value: str
    traceback: str


@dataclass(slots=True)
class Result:
    """How a run ended, what it wrote, and what it used."""

    status: Status
    exit_code: int | None
    """128 + n for signal n, 126 for a refused request, and None if there is none. Check `status` first."""
    stdout: str
    """The output, with U+FFFD for what is not UTF-8. Beyond `output_limit`, it is the start and the end joined."""
    stderr: str
    signal: int | None
    limit_hit: Literal["wall_time", "cpu_time", "deadline", "memory", "output", "file_size", "pids", "disk"] | None
    truncated: bool
    warnings: list[RunWarning]
    oom_killed: bool = field(repr=False)
    """Whether any process was killed for memory, even if the command went on."""
    raw_stdout: bytes = field(repr=False)
    """The exact bytes of `stdout`."""
    raw_stderr: bytes = field(repr=False)
    stdout_bytes: int = field(repr=False)
    """How much the command wrote, including what `stdout` leaves out."""
    stderr_bytes: int = field(repr=False)
    duration: float = field(repr=False)
    cpu: float = field(repr=False)
    queued: float = field(repr=False)
    times: dict[str, float] = field(repr=False)
    """The time of each phase of the run, and the "total"."""
    peak_memory_bytes: int = field(repr=False)
    sandboxed: bool = field(repr=False)
    run_id: str = field(repr=False)
    files: dict[str, bytes] = field(repr=False)
    """The content of each path of `collect`."""
    file_modes: dict[str, int] = field(repr=False)
    network_refusals: list[str] = field(repr=False)
    approval_id: str | None = field(repr=False)
    sync: SyncReport | None = field(repr=False)
    succeeded: bool = field(repr=False)
    """Whether the command exited by itself with 0, reached no limit, and lost none of its files on their way back."""
    warm: bool = field(default=False, repr=False)
    """Whether a Python program ran in a fork of the template, and not in a new interpreter."""
    outputs: list[Json] = field(default_factory=list, repr=False)
    """What a cell has shown, as Jupyter's MIME bundles: its displays, its value, and then its figures."""
    exception: CellException | None = None

    @property
    def pictures(self) -> list[bytes]:
        """The PNG files among `outputs`."""
        return [b64decode(bundle["image/png"]) for bundle in self.outputs if "image/png" in bundle]

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Decodes an output when it is first used, since its text can take four times the memory of its bytes."""
            if name not in ("stdout", "stderr"):
                raise AttributeError(f"'Result' object has no attribute {name!r}")
            setattr(self, name, getattr(self, "raw_" + name).decode(errors="replace"))
            return getattr(self, name)


def read_result(fields: Json) -> Result:
    result = Result(
        status=fields["status"],
        succeeded=fields["succeeded"],
        exit_code=fields["exit_code"],
        stdout="",
        stderr="",
        signal=fields["signal"],
        limit_hit=fields["limit_hit"],
        truncated=fields["truncated"],
        warnings=[
            RunWarning(entry["code"], entry["text"], entry.get("path"), own_errno(entry.get("errno", 0)) or None)
            for entry in fields.get("warnings", ())
        ],
        oom_killed=fields["oom_killed"],
        raw_stdout=fields["stdout"],
        raw_stderr=fields["stderr"],
        stdout_bytes=fields["stdout_bytes"],
        stderr_bytes=fields["stderr_bytes"],
        duration=fields["duration_ms"] / 1000,
        cpu=fields["cpu_ms"] / 1000,
        queued=fields["queued_ms"] / 1000,
        times={phase: time / 1000 for phase, time in fields["times_ms"].items()},
        peak_memory_bytes=fields["peak_memory_bytes"],
        sandboxed=fields["sandboxed"],
        warm=fields["warm"],
        outputs=fields["outputs"],
        exception=fields["exception"] and CellException(**fields["exception"]),
        run_id=fields.get("run_id", ""),
        files=fields.get("files", {}),
        file_modes={path: int(mode, 8) for path, mode in fields.get("file_modes", {}).items()},
        network_refusals=fields.get("network_refusals", []),
        approval_id=fields.get("approval_id"),
        sync=read_sync_report(fields["sync"]) if "sync" in fields else None,
    )
    del result.stdout, result.stderr
    return result


@dataclass(frozen=True)
class Usage:
    """What a sandbox has used, with its background processes."""

    cpu: float
    memory_bytes: int
    """That of its processes and its in-memory folders. After its end, the last reading."""
    peak_memory_bytes: int
    disk_bytes: int
    """What it has added to the host's disk, through its workspace and a writable root."""


def read_usage(fields: Json) -> Usage:
    return Usage(fields["cpu_ms"] / 1000, fields["memory_bytes"], fields["peak_memory_bytes"], fields["disk_bytes"])


@dataclass(frozen=True)
class SandboxReport:
    """Why a sandbox has ended, and what it has used."""

    cause: Literal["closed", "shutdown", "idle", "lifetime", "cpu_budget", "lost"]
    reason: str
    usage: Usage
    duration: float


def read_sandbox_report(fields: Json) -> SandboxReport:
    return SandboxReport(fields["cause"], fields["reason"], read_usage(fields["usage"]), fields["duration_ms"] / 1000)


@dataclass(frozen=True)
class SandboxInfo:
    """An open sandbox of the key's tenant on a service."""

    id: str
    detached: bool
    label: str | None
    image: str
    age: float


def read_sandbox_info(fields: Json) -> SandboxInfo:
    label = fields["label"] or None
    return SandboxInfo(fields["id"], fields["detached"], label, fields["image"], fields["age_ms"] / 1000)


@dataclass(frozen=True)
class Chunk:
    """A piece of a streamed command's output. It may end inside a line or a character."""

    stream: Stream
    data: bytes


def read_chunk(fields: Json | None) -> Chunk | None:
    return None if fields is None else Chunk(fields["stream"], fields["data"])


@dataclass(frozen=True)
class OutputSlice:
    """A range of what a background process has written to one stream."""

    offset: int
    """The position of `data` in the stream. It is later than the one asked for if that output has been dropped."""
    data: bytes

    @property
    def end(self) -> int:
        """The offset for the next read."""
        return self.offset + len(self.data)


def read_slice(fields: Json | None) -> OutputSlice | None:
    return None if fields is None else OutputSlice(fields["offset"], fields["data"])


@dataclass(frozen=True)
class ProcessInfo:
    """The state of a background process at the time when it was listed."""

    id: int
    command_line: str
    status: Status | None
    """None while the process runs."""
    exit_code: int | None
    stdout_bytes: int
    stderr_bytes: int


def read_process_info(fields: Json) -> ProcessInfo:
    return ProcessInfo(*(fields[name] for name in ProcessInfo.__match_args__))


@dataclass(frozen=True)
class FileInfo:
    """A file, folder or symbolic link in a sandbox."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float
    """In seconds since the epoch."""
    target: str | None


def read_file_info(fields: Json) -> FileInfo:
    target = _name(fields, "target") if "target" in fields else None
    modified = fields["modified_ms"] / 1000
    return FileInfo(_name(fields, "name"), fields["kind"], fields["size"], int(fields["mode"], 8), modified, target)


@dataclass(frozen=True)
class StoredFile:
    """An entry of a stored workspace."""

    path: str
    kind: Literal["file", "executable", "folder", "link"]
    size: int
    sha256: str | None
    target: str | None
    mode: int | None = None
    modified: float | None = None
    """In seconds since 1970. This and `mode` are None for an entry that was stored without them."""


def read_stored_file(fields: Json) -> StoredFile:
    target = _name(fields, "target") if "target" in fields else None
    mode = int(fields["mode"], 8) if "mode" in fields else None
    modified = fields["modified_ms"] / 1000 if "modified_ms" in fields else None
    path = _name(fields, "path")
    return StoredFile(path, fields["kind"], fields["size"], fields.get("sha256"), target, mode, modified)


@dataclass(frozen=True)
class StoredTree:
    """A tenant's stored workspace, or one of its snapshots."""

    tenant: str
    snapshot: str | None
    entries: int
    bytes: int
    saved: datetime
    workspace_name: str | None = None
    """None for the tenant's default workspace."""


def read_stored_tree(fields: Json) -> StoredTree:
    saved = datetime.fromisoformat(fields["saved"].replace("Z", "+00:00"))
    name = _name(fields, "workspace_name") if "workspace_name" in fields else None
    return StoredTree(_name(fields, "tenant"), fields["snapshot"], fields["entries"], fields["bytes"], saved, name)
