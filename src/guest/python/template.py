"""The template interpreter of warm Python. The guest sends this text to a new `python3 -c`; see python_template.hpp.

The template imports the preloaded modules, and then only forks workers. It never sees a request or a result. A worker
takes one request and runs it as `python3` would, or declines, and the guest then starts a new interpreter.
Any exception here ends the process, which has the same effect.
"""

import sys

# With `-c` the first entry is the working directory, from which nothing may be imported ahead of a request.
SEARCHES_CWD = sys.path[:1] == [""]
del sys.path[:SEARCHES_CWD]
STARTUP_MODULES = set(sys.modules)

# The frame that runs this text refers to the first `__main__` to the end, which would keep a program's globals alive.
FIRST_MAIN = sys.modules["__main__"]
sys.modules["__main__"] = type(sys)("__main__")
vars(sys.modules["__main__"]).update(vars(FIRST_MAIN))
if "__annotations__" in vars(FIRST_MAIN):
    sys.modules["__main__"].__annotations__ = {}

import _signal  # type: ignore[import-not-found]
import _socket
import _weakref
import atexit
import builtins
import ctypes
import gc
import io
import itertools
import os
import resource
import stat

TYPE_CHECKING = False
CONTROL_FD = 3
MAX_MESSAGE = 256 << 10
ACCEPTED, DECLINED, OUTDATED = b"accepted", b"declined", b"outdated"

# A program may replace built-in names, and some functions here run after it.
globals()["__builtins__"] = dict(vars(builtins))


def receive_module(name: str) -> "Any":
    module = type(sys)(name)
    vars(module)["__builtins__"] = globals()["__builtins__"]
    exec(compile(os.read(CONTROL_FD, MAX_MESSAGE), name, "exec"), vars(module))
    return module


if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    import finalisation
    import forking
    import held_back
    import preloading
    import programs
else:
    preloading, finalisation, held_back, programs, forking = map(
        receive_module, ("preloading", "finalisation", "held_back", "programs", "forking")
    )

# A program must not find the modules that only these files need.
for helper in set(sys.modules) - STARTUP_MODULES:
    del sys.modules[helper]

# The C library, the dynamic linker, the interpreter or a numerical library reads these when it starts.
STARTUP_VARIABLES = (
    *("PYTHON", "__PYVENV", "LD_", "LANG", "LC_", "LOCPATH", "TZ", "MALLOC_", "GLIBC_", "GCONV_", "SSL_", "OPENSSL_"),
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "NUMPY_", "NO_COLOR", "FORCE_COLOR"),
)

REHEARSAL = """import a
def f(x: int, y=0.5) -> list:
    'text'
    for i in range(len(x)):
        if x[i] % 2 == 0 and not y: return [c.d for c in x[1:] if c]
    while y: y -= 1
assert f([-1, {"k": (True, None)}]), f"{a}"
"""

PR_SET_DUMPABLE = 4
SIGNAL_SET_SIZE = 128
C_BUFFERED, C_UNBUFFERED = 0, 2

# Up to 3.11, the C calls through which `run_without_frames` reaches the program count towards the recursion limit.
C_CALLS_BELOW_PROGRAM = 4 if sys.version_info < (3, 12) else 0

libc = ctypes.CDLL(None)
prctl, c_exit = libc.prctl, libc.exit
bytes_pending, C_STDOUT = libc["__fpending"], ctypes.c_void_p.in_dll(libc, "stdout")
keep_for_ever = ctypes.pythonapi.Py_IncRef
leave_recursive_call = ctypes.pythonapi.Py_LeaveRecursiveCall
ZERO, ONE = ctypes.c_ulong(0), ctypes.c_ulong(1)

# The interpreter flushes these last when it destroys them, so nothing here may keep them alive.
STREAM_REFERENCES = [*map(_weakref.ref, (sys.stdin, sys.stdout, sys.stderr))]
HAS_EARLIER_EXIT_HANDLERS = atexit._ncallbacks() > 0
kept_alive: "list[object]" = []
shortcuts: "list[finalisation.Shortcut]" = []  # Has one item once the template is ready.
worker_assumptions: "list[Assumptions]" = []  # Likewise.
exit_codes = programs.exit_codes


class Launch(BaseException):
    """The exception through which `run_without_frames` starts the program."""


def standard_streams() -> "list[Any]":
    return [stream for reference in STREAM_REFERENCES if (stream := reference()) is not None]


def flush(streams: "list[Any]") -> None:
    for stream in streams:
        stream.flush()


def mappings() -> "list[tuple[str, str]]":
    """Returns the permissions and the path of each mapping that has a file."""
    with open("/proc/self/maps", "rb") as table:
        rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in table]
    return [(row[1], row[5]) for row in rows if row[4] != "0"]


def shares_state_with_workers() -> bool:
    """Whether a worker could change the template or a later worker, or would lack one of the template's threads."""
    # Native thread pools stop at a fork, and start again when they are needed.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    # The listing of descriptors includes its own.
    if len(os.listdir("/proc/self/task")) != 1 or len(os.listdir("/proc/self/fd")) != CONTROL_FD + 2:
        return True
    # On a writable root, which only a sandbox has, commands may change the interpreter itself.
    is_protected = not preloading.may_change("/")
    return any(
        (mode[1::2] == "ws" or path.endswith(" (deleted)") or (is_protected and preloading.may_change(path)))
        for mode, path in mappings()
    )


def files_read_at_start() -> "set[str]":
    """Returns the files whose content has made the interpreter what it is."""
    site = sys.modules["site"]
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files += [os.path.join(sys.prefix, "pyvenv.cfg")]
    for folder in filter(os.path.isdir, [*site.getsitepackages(), site.getusersitepackages()]):
        files += [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".pth")]
    return {os.path.abspath(path) for path in files if isinstance(path, str)}


class Assumptions:
    """What must still hold for a fork of the template to equal a new interpreter."""

    def __init__(self, preload: "preloading.Preload", held: "held_back.HeldBack", started_ns: int) -> None:
        self.preload, self.held = preload, held
        self.packages = {name.partition(".")[0] for name in set(sys.modules) - STARTUP_MODULES - set(held.waiting)}
        site = sys.modules["site"]
        paths = [*sys.path, sys.executable, *site.getsitepackages(), site.getusersitepackages()]
        paths += [os.path.join(folder, "python3") for folder in os.environ.get("PATH", "").split(":")]
        files = files_read_at_start()
        changeable = filter(preloading.may_change, files | set(map(os.path.abspath, paths)))
        self.stamps = {path: preloading.stamp_of(path) for path in changeable}
        if any(stamp and path in files and stamp[1] >= started_ns for path, stamp in self.stamps.items()):
            sys.exit("a file may have changed since it was read")

    def files_unchanged(self) -> bool:
        if any(preloading.stamp_of(path) != stamp for path, stamp in self.stamps.items()):
            return False
        return self.preload.finds_the_same(absolute=True)

    def allow_variable(self, name: str, value: str) -> bool:
        if name == "PYTHONUNBUFFERED" and name not in self.preload.variables:
            return True
        if name in os.environ:
            return os.environ[name] == value
        return not (
            self.preload.lists_variables or name in self.preload.variables or name.startswith(STARTUP_VARIABLES)
        )

    def allow_folders(self, first_in_path: str) -> bool:
        """Whether no file of the run would be imported in place of a preloaded module, or read by one."""
        if not self.preload.finds_the_same(absolute=False):
            return False
        names = os.listdir(first_in_path or ".") if self.packages else []
        return self.packages.isdisjoint(name.partition(".")[0] for name in names)


def receive(channel: _socket.socket, limit: int = MAX_MESSAGE) -> "tuple[bytes, list[int]]":
    data, extras, _, _ = channel.recvmsg(limit, _socket.CMSG_SPACE(4 * 4))
    if not data:
        os._exit(0)
    return data, [fd for _, _, packed in extras for fd in memoryview(packed).cast("i")]


def fork_workers(control: _socket.socket, fork: "Callable[[], bool]") -> "tuple[_socket.socket, bool]":
    """Forks a worker for each socket that the guest sends. Returns, in the worker, that and whether to rehearse."""
    # Commands can signal the template, which must neither end nor run a preloaded module's handler.
    set_mask, blocked_before = libc.sigprocmask, ctypes.create_string_buffer(SIGNAL_SET_SIZE)
    set_mask(_signal.SIG_BLOCK, b"\xff" * SIGNAL_SET_SIZE, blocked_before)
    while True:
        order, (worker_fd,) = receive(control, 16)
        control.send(b"forking")
        if fork():
            control.close()
            set_mask(_signal.SIG_SETMASK, blocked_before, None)
            return _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, worker_fd), order == b"rehearse"
        os.close(worker_fd)
        control.send(b"forked")


def asks_for_no_buffer(value: str) -> bool:
    """Reads PYTHONUNBUFFERED as the interpreter does, to which only the number 0 is false."""
    digits = value.lstrip(" \t")
    return value != "" and not (digits.lstrip("+-")[:1] == "0" and digits.lstrip("+-").strip("0") == "")


def reopen(stream: "Any", mode: str, buffered: bool, unbuffered_stdio: bool) -> None:
    """Sets a standard stream up anew. It stays the same object, to which preloaded modules may refer."""
    fd, encoding, errors = stream.fileno(), stream.encoding, stream.errors
    buffer: Any = io.open(fd, mode, -1 if buffered else 0, closefd=False)
    (buffer.raw if buffered else buffer).name = stream.name
    kept_alive.append(stream.buffer)
    stream.__init__(buffer, encoding, errors, "\n", fd == 2 and not unbuffered_stdio, unbuffered_stdio)


def set_up_streams(descriptors: "list[int]", unbuffered_variable: "str | None") -> None:
    """Makes the descriptors the standard streams. A fourth has the program, if that is too long for an argument."""
    for target, fd in enumerate(descriptors):
        os.dup2(fd, target)
        os.close(fd)
    stdin, stdout, stderr = standard_streams()
    unbuffered = stdout.write_through if unbuffered_variable is None else asks_for_no_buffer(unbuffered_variable)
    changes_buffering = unbuffered != stdout.write_through
    # The template's stdin can seek, and the object remembers that.
    if changes_buffering or stat.S_ISFIFO(os.fstat(0).st_mode):
        reopen(stdin, "rb", True, unbuffered)
    if changes_buffering:
        for stream in (stdout, stderr):
            reopen(stream, "wb", not unbuffered, unbuffered)
        libc.setvbuf(C_STDOUT, None, C_UNBUFFERED if unbuffered else C_BUFFERED, ZERO)


def rehearse(assumptions: Assumptions) -> None:
    """Touches the pages that most runs need, so that a worker which has to wait copies them meanwhile."""
    assumptions.files_unchanged()
    compile(REHEARSAL, "", "exec")
    assumptions.held.rehearse()
    shortcuts[0].is_harmless(standard_streams())


def take_request(channel: _socket.socket, rehearses: bool, assumptions: Assumptions) -> "programs.Program":
    """Waits for a request, makes this process what the request asks for, and returns the program."""
    os.setpgid(0, 0)
    assumptions.preload.renew()
    if "threading" in sys.modules:
        sys.modules["threading"].main_thread()._set_native_id()
    channel.send(b"%d" % os.getpid())
    if rehearses:
        rehearse(assumptions)

    request, streams = receive(channel)
    file_size, cwd, count, *fields = request.decode(errors="surrogateescape").split("\0")
    argv, pairs = fields[: int(count)], [variable.split("=", 1) for variable in fields[int(count) :]]
    if cwd:
        os.chdir(cwd)
    if not assumptions.preload.put_files_back() or not assumptions.files_unchanged():
        channel.send(OUTDATED)
        os._exit(0)
    program = programs.program_for(argv[1:])
    if not assumptions.allow_folders(program.folder) or not all(assumptions.allow_variable(*pair) for pair in pairs):
        channel.send(DECLINED)
        os._exit(0)

    for name, value in pairs:
        os.environ[name] = value
    inherited = resource.getrlimit(resource.RLIMIT_FSIZE)[1] % (1 << 64)
    if int(file_size) < min(inherited, 1 << 63):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_size), int(file_size)))
    set_up_streams(streams, dict(pairs).get("PYTHONUNBUFFERED"))
    if "multiprocessing.process" in sys.modules:
        vars(sys.modules["multiprocessing.process"])["ORIGINAL_DIR"] = os.getcwd()
    if SEARCHES_CWD:
        sys.path.insert(0, program.folder)
    sys.argv[:] = program.argv
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = argv[1:]
    prctl(PR_SET_DUMPABLE, ONE, ZERO, ZERO, ZERO)
    # This fails if the guest has given up waiting, so a program never runs twice.
    channel.send(ACCEPTED)
    channel.close()
    return program


def prepare_to_finalise() -> None:
    for assumptions in worker_assumptions:
        assumptions.held.release()
        vars(assumptions.preload).clear()
    gc.unfreeze()


def exit_early() -> None:
    """The last exit handler. It leaves out the interpreter's finalisation if nobody could tell."""
    try:
        streams = standard_streams()
        # A program may run the exit handlers itself, and go on.
        if HAS_EARLIER_EXIT_HANDLERS or sys._getframe().f_back or not shortcuts[0].is_harmless(streams):
            prepare_to_finalise()
            return
        if exit_codes:
            flush([sys.stdout, sys.stderr, *streams])
            c_exit(exit_codes[0])
        # Only the interpreter knows the code of a SystemExit. So it has to finalise, but is left nothing to destroy.
        flush([stream for stream in streams if stream is not sys.stdout and stream is not sys.stderr])
        keep_for_ever(ctypes.py_object(sys.modules.copy()))
        sys.modules.clear()
        gc.freeze()
    except Exception:
        # The program has replaced something. If that is a stream, finalisation reports it.
        prepare_to_finalise()


def finish(results: "tuple[int, object, object]") -> str:
    """Has the interpreter exit as it would after a program that has returned or raised."""
    if results[0] == 0:
        exit_codes.append(0)
        # This exit flushes C's stdout first, where that of a program which has returned comes last.
        if bytes_pending(C_STDOUT):
            flush(standard_streams())
        raise SystemExit(0)
    # After this exception, the interpreter ends itself by SIGINT.
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        exit_codes.append(1)
    return ""


def run_without_frames(program: "programs.Program") -> "NoReturn":
    """Runs the program through its function, with no frame of this file below it.

    Tracebacks, warnings and the recursion limit would show such a frame. So this raises an exception, and the
    interpreter, once it has left every frame, calls `sys.excepthook`, which leads through C functions only.
    """
    original_hook = sys.excepthook

    def restore_sys(arguments: "tuple[object, ...]") -> "tuple[object, ...]":
        sys.excepthook = original_hook
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            kept_alive.append(sys.__dict__.pop(name, None))
        program.begin()
        for _ in range(C_CALLS_BELOW_PROGRAM and C_CALLS_BELOW_PROGRAM + program.frames_below):
            leave_recursive_call()
        return arguments

    statuses = itertools.starmap(program.function, map(restore_sys, [program.arguments]))
    # A trace or profile function that the program has left would see the functions of this file.
    hook_removals = [
        map(list, [map(set_hook, itertools.compress([None], itertools.starmap(get_hook, [()])))])
        for get_hook, set_hook in ((sys.gettrace, sys.settrace), (sys.getprofile, sys.setprofile))
    ]
    steps = map(finish, zip(statuses, hook_removals[0], hook_removals[1]))
    Launch.__str__ = staticmethod(steps.__next__)  # type: ignore[assignment, method-assign]
    kept_alive.append(hook := "{1!s}".format)
    sys.excepthook = hook
    raise Launch


def main() -> "NoReturn":
    # Commands have the template's user id. This keeps them out of its memory and its descriptors.
    if prctl(PR_SET_DUMPABLE, ZERO, ZERO, ZERO, ZERO) != 0:
        sys.exit("cannot protect the template")
    if sys.implementation.name != "cpython" or not (3, 9) <= sys.version_info < (3, 15):
        sys.exit("this interpreter is not supported")
    if sys.getfilesystemencoding() != "utf-8" or sys.flags.inspect or sys.flags.dev_mode:
        sys.exit("these settings are not supported")
    atexit.register(exit_early)
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, CONTROL_FD)
    _, *names = receive(control)[0].decode().split("\0")
    _, *held_names = receive(control)[0].decode().split("\0")
    started_ns, *wiped_folders = os.fsdecode(receive(control)[0]).split("\0")
    held = held_back.HeldBack()
    wiped_folders += ["/dev/shm"] if wiped_folders else []
    preload = preloading.Preload(names, lambda: held.import_all(held_names), wiped_folders)
    assumptions = Assumptions(preload, held, int(started_ns))
    flush(standard_streams())
    if shares_state_with_workers():
        sys.exit("a preloaded module has left a thread, an open file or shared memory")
    # The collector then leaves the template's objects alone, so that a worker need not copy their pages.
    gc.collect()
    held.hide()
    shortcuts.append(finalisation.Shortcut(standard_streams(), Launch, control, held.by_name()))
    worker_assumptions.append(assumptions)
    fork = forking.choose_fork(assumptions.packages)
    gc.freeze()
    forking.fill_free_blocks()
    # Each fork copies the page tables, so what the compiler has freed goes back to the system. Only glibc can do that.
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(ZERO)
    control.send(b"ready")
    run_without_frames(take_request(*fork_workers(control, fork), assumptions))


main()
