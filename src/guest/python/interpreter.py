"""The interpreter that runs cells. The guest sends this text to a `python3 -c`; see interpreter.hpp.

Most of a first cell's time is this file's start, so it imports at first only what Python has built in.
"""

import _ast
import _signal  # type: ignore[import-not-found]
import _socket
import builtins
import io
import os
import sys

TYPE_CHECKING = False
MAX_REQUEST = 256 << 10
OWN_FILE = "<cofferdam>"
CO_COROUTINE, CO_FUTURE_ANNOTATIONS = 0x80, 0x1000000
# The sources of this many cells that define functions stay, for tracebacks and `inspect`.
MAX_KEPT_SOURCES = 1000
MAX_EXCEPTION_TEXT = 32 << 10
BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)

# A cell may replace built-in names.
globals()["__builtins__"] = dict(vars(builtins))

control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, os.dup(3))
os.close(3)


def receive_module(name: str) -> "Any":
    module = type(sys)(name)
    vars(module)["__builtins__"] = globals()["__builtins__"]
    exec(compile(control.recv(1 << 16), OWN_FILE, "exec"), vars(module))
    return module


if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType
    from typing import Any

    import import_watch
    import rich_output
else:
    rich_output, import_watch = map(receive_module, ("rich_output", "import_watch"))


def ignore_signal(number: int, frame: object) -> None:
    """Unlike SIG_IGN, a handler is not inherited by the programs that a thread starts between cells."""


def flush_each(files: "Iterable[Any]") -> None:
    for file in files:
        try:
            file.flush()
        except Exception:
            pass


def as_python(line: str) -> "str | None":
    """Returns the statement for a line in one of the forms that notebooks have made common, if it is one."""
    text = line.strip()
    indentation = line[: len(line) - len(line.lstrip())]
    if text.startswith("%matplotlib"):
        return indentation + "pass\n"
    if text.startswith("%pip "):
        text = f"!'{sys.executable}' -m {text[1:]}"
    if text.startswith("!") and not text.startswith("!="):
        script = 'sh -c "$0" || echo "[exit code $?]" >&2'
        return f"{indentation}__import__('subprocess').call({['sh', '-c', script, text[1:]]!r});\n"
    return None


class Cells:
    """Compiles and runs cells, all in the globals of `__main__`."""

    def __init__(self) -> None:
        self.variables = vars(sys.modules["__main__"])
        self.flags = getattr(_ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
        self.count = 0
        self.loop: "Any" = None
        self.sources: "dict[str, Any]" = {}  # The entries of `linecache`, which may not be imported yet.
        self.kept: "list[str]" = []
        self.passing: "str | None" = None  # The last cell, if it has left no code behind.

    def share_sources(self, linecache: "Any") -> None:
        linecache.cache.update(self.sources)
        self.sources = linecache.cache

    def parse(self, lines: "list[str]", name: str) -> "Any":
        """Only a line that Python refuses is rewritten, so that the same text in a string stays as it is."""
        while True:
            try:
                return compile("".join(lines), name, "exec", self.flags | _ast.PyCF_ONLY_AST, True)
            except SyntaxError as error:
                index = (error.lineno or 0) - 1
                statement = as_python(lines[index]) if 0 <= index < len(lines) else None
                if statement is not None:
                    lines[index] = statement
                elif not self.dedent(lines):
                    raise

    @staticmethod
    def dedent(lines: "list[str]") -> bool:
        """Removes the first line's indentation from the lines that have it, and returns whether there was any."""
        first = next((line for line in lines if line.strip()), "")
        margin = first[: len(first) - len(first.lstrip(" \t"))]
        lines[:] = [line[len(margin) :] if line.startswith(margin) else line for line in lines]
        return bool(margin)

    def compile(self, source: str) -> "list[CodeType]":
        """Returns the cell's statements, and then its last expression if that is to give a value."""
        self.count += 1
        self.sources.pop(self.passing or "", None)
        name = self.passing = f"<cell {self.count}>"
        lines = io.StringIO(source, newline=None).readlines()
        self.sources[name] = len(source), None, lines, name
        tree = self.parse(lines, name)
        last = tree.body[-1] if tree.body else None
        has_value = isinstance(last, _ast.Expr) and not self.ends_with_semicolon(last, lines)
        expression = [_ast.Expression(tree.body.pop().value)] if has_value else []
        codes = [compile(tree, name, "exec", self.flags, True)]
        codes += [compile(node, name, "eval", self.flags, True) for node in expression]
        self.flags |= codes[0].co_flags & CO_FUTURE_ANNOTATIONS
        if any(isinstance(constant, type(code)) for code in codes for constant in code.co_consts):
            self.kept.append(name)
            self.passing = self.kept.pop(0) if len(self.kept) > MAX_KEPT_SOURCES else None
        return codes

    @staticmethod
    def ends_with_semicolon(statement: "Any", lines: "list[str]") -> bool:
        line = lines[getattr(statement, "end_lineno", len(lines)) - 1].encode()
        return line[getattr(statement, "end_col_offset", -1) :].lstrip().startswith(b";")

    def run(self, source: str) -> object:
        """Returns the value of the last expression, or None."""
        codes = self.compile(source)
        value = None
        if any(code.co_flags & CO_COROUTINE for code in codes):
            value = self.run_on_loop(codes)
        else:
            for code in codes:
                value = eval(code, self.variables)
        if value is not None:
            vars(builtins)["_"] = value
        return value

    def run_on_loop(self, codes: "list[CodeType]") -> object:
        """The loop runs only during cells that await, so that the others can call `asyncio.run`."""
        import asyncio

        async def evaluate() -> object:
            for code in codes:
                value = eval(code, self.variables)
                try:
                    value = await value if code.co_flags & CO_COROUTINE else value
                except asyncio.CancelledError as cancellation:
                    waited_at.append(cancellation.__traceback__)
                    raise
            return value

        waited_at: "list[Any]" = []
        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(evaluate())
        try:
            return self.loop.run_until_complete(task)
        except BaseException as error:
            # A task that is left pending would go on in a later cell.
            while task.cancel():
                try:
                    self.loop.run_until_complete(asyncio.wait([task]))
                except KeyboardInterrupt:
                    pass
            if not task.cancelled():
                task.exception()
            if waited_at:
                error.__traceback__ = waited_at[0]
                raise error
            raise

    def finalise(self) -> None:
        """Does what a script's end does for the files that are still open."""
        import atexit
        import gc

        try:
            atexit._run_exitfuncs()
        except BaseException:
            pass
        vars(builtins).pop("_", None)
        # A file may also belong to a module, or to a thread that still runs.
        flush_each(found for found in gc.get_objects() if issubclass(type(found), BUFFERED_FILES))
        self.variables.clear()
        gc.collect()


def describe(error: BaseException) -> "dict[str, str]":
    """Returns the record of an exception, whose traceback begins in the cell."""
    name = type(error).__name__
    try:
        value = str(error)
    except Exception:
        value = "<the exception's str() has failed>"
    try:
        import traceback

        report = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in report.stack if frame.filename != OWN_FILE]
        first = next((index for index, frame in enumerate(frames) if frame.filename.startswith("<cell ")), 0)
        report.stack[:] = frames[first:]
        text = "".join(report.format())
    except Exception:
        text = f"{name}: {value}\n"
    return {"name": name, "value": value, "traceback": text}


class Streams:
    """Gives each cell its standard streams, whatever an earlier one has closed."""

    def __init__(self) -> None:
        self.out, self.err = os.dup(1), os.dup(2)
        self.had_input = False

    def set_up(self, stdin: int, has_input: bool, merges: bool) -> None:
        if stdin != 0:
            os.dup2(stdin, 0)
            os.close(stdin)
        os.dup2(self.out, 1)
        os.dup2(self.out if merges else self.err, 2)
        if has_input or self.had_input or getattr(sys.stdin, "closed", True):
            sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)
        self.had_input = has_input
        for fd, name in ((1, "stdout"), (2, "stderr")):
            if getattr(getattr(sys, name, None), "closed", False):
                setattr(sys, name, open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False))


def read_source(descriptors: "list[int]") -> bytes:
    if not descriptors:
        return b""
    with io.FileIO(descriptors[0]) as file:
        return file.readall()


def run_interruptibly(cells: Cells, outputs: "rich_output.Outputs", source: bytes, cwd: str) -> None:
    try:
        _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        try:
            if cwd:
                os.chdir(cwd)
            value = cells.run(source.decode().lstrip("\ufeff"))
            if value is not None:
                outputs.show_value(value)
        except KeyboardInterrupt:
            outputs.close_figures()
            raise
        finally:
            outputs.show_figures()
    finally:
        _signal.signal(_signal.SIGINT, ignore_signal)


def run_cell(cells: Cells, outputs: "rich_output.Outputs", source: bytes, cwd: str) -> "dict[str, str] | None":
    """Returns the record of the exception that has ended the cell, if one has."""
    try:
        run_interruptibly(cells, outputs, source, cwd)
    except BaseException as error:
        # An interrupt may have come just as the handler was being replaced.
        _signal.signal(_signal.SIGINT, ignore_signal)
        code = error.code if isinstance(error, SystemExit) else 1
        if code is not None and (type(code) not in (int, bool) or code != 0):
            return describe(error)
    return None


def set_variables(variables: "dict[str, Any]") -> "dict[str, str | None]":
    """Returns the values that they had. None stands for a variable that is not set."""
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def main() -> None:
    _signal.signal(_signal.SIGINT, ignore_signal)
    pid = os.getpid()
    cells, streams, outputs = Cells(), Streams(), rich_output.Outputs(control.send)
    vars(builtins)["display"] = outputs.display
    import_watch.ImportWatch(
        {
            "linecache": cells.share_sources,
            "matplotlib.backend_bases": outputs.take_over_show,
            "IPython.display": lambda module: setattr(module, "display", outputs.display),
        }
    )
    sys.argv[:] = [""]
    while True:
        request, extras, _, _ = control.recvmsg(MAX_REQUEST, _socket.CMSG_SPACE(2 * 4))
        if request == b"end":
            cells.finalise()
        if request in (b"", b"end"):
            os._exit(0)
        stdin, *source_file = (fd for _, _, packed in extras for fd in memoryview(packed).cast("i"))
        source = read_source(source_file)
        cwd, display_limit, text_limit, merges, has_input, *pairs = os.fsdecode(request).split("\0")
        streams.set_up(stdin, bool(has_input), bool(merges))
        before = set_variables(dict(pair.split("=", 1) for pair in pairs))
        outputs.begin(int(display_limit), int(text_limit))
        exception = run_cell(cells, outputs, source, cwd)
        flush_each(getattr(sys, name, None) for name in ("stdout", "stderr"))
        # A child that the cell has forked ends with the cell, as it would with a script.
        if os.getpid() != pid:
            os.write(2, exception["traceback"].encode(errors="replace") if exception else b"")
            os._exit(1 if exception else 0)
        set_variables(before)
        outputs.end(exception, MAX_EXCEPTION_TEXT)


main()
