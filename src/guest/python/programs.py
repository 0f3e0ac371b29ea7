"""The three kinds of program that a worker of template.py runs, each through the function that the interpreter uses."""

import ctypes
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# From 3.10 on, `-c` ignores a declaration of the encoding.
PYCF_IGNORE_COOKIE = 0x800 if sys.version_info >= (3, 10) else 0
SOURCE_FLAGS = (ctypes.c_int * 2)(PYCF_IGNORE_COOKIE, sys.version_info.minor)
FILE_FLAGS = (ctypes.c_int * 2)(0, sys.version_info.minor)

run_string, run_file = ctypes.pythonapi.PyRun_SimpleStringFlags, ctypes.pythonapi.PyRun_SimpleFileExFlags
run_file.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p
get_importer, open_file = ctypes.pythonapi.PyImport_GetImporter, ctypes.CDLL(None).fopen
get_importer.argtypes, get_importer.restype, open_file.restype = (ctypes.py_object,), ctypes.py_object, ctypes.c_void_p

exit_codes: "list[int]" = []  # Has one item once the program has ended, if its exit code is known.


class Program:
    """What to run. The constructor, which is called in the working directory, raises if it needs a new interpreter."""

    argv: "list[str]"
    folder: str  # The first entry of `sys.path`.
    function: "Any"  # A C function. It prints an exception and returns -1, or exits for SystemExit.
    arguments: "tuple[object, ...]"
    frames_below = 0  # How many more than in a new interpreter.

    def begin(self) -> None:
        """Called just before the function."""


class Source(Program):
    def __init__(self, words: "list[str]") -> None:
        self.text, *rest = words
        # From 3.14 on, `-c` removes the indentation that all lines share.
        if self.text.lstrip("\r\n").startswith((" ", "\t")):
            raise ValueError("the source is indented")
        self.argv, self.folder = ["-c", *rest], ""
        # A new interpreter reports text that is not UTF-8 in its own way, so the exception here is what declines it.
        self.function, self.arguments = run_string, (self.text.encode() + b"\n", SOURCE_FLAGS)

    def begin(self) -> None:
        """From 3.13 on, tracebacks of a `-c` program show its lines."""
        if sys.version_info < (3, 13):
            return
        linecache: Any = sys.modules["linecache"]
        key: object = "<string>"
        text = self.text + "\n"
        if hasattr(linecache, "_interactive_cache"):
            # The program is compiled again to run, which reports any warning or error.
            stderr, sys.stderr = sys.stderr, None
            try:
                key = compile(text, "<string>", "exec")
            except Exception:
                return
            finally:
                sys.stderr = stderr
        linecache._register_code(key, text, "<string>")


class File(Program):
    def __init__(self, words: "list[str]") -> None:
        path = words[0] if words[0].startswith("/") else f"{os.getcwd()}/{words[0]}"
        if not stat.S_ISREG(os.stat(path).st_mode) or get_importer(path) is not None:
            raise ValueError("the path is a folder, an archive or a special file")
        stream = open_file(os.fsencode(path), b"rbe")
        if not stream:
            raise ValueError("the file cannot be read")
        self.argv, self.folder = words, os.path.dirname(os.path.realpath(path))
        self.function, self.arguments = run_file, (stream, os.fsencode(path), 1, FILE_FLAGS)


class Module(Program):
    """No C function calls `runpy` and prints its exception. So one line of source does, whose frame is left out."""

    frames_below = 1

    def __init__(self, words: "list[str]") -> None:
        name, *rest = words
        if name in sys.modules and not hasattr(sys.modules[name], "__path__"):
            raise ValueError("the module has run already, by being preloaded")
        self.argv, self.folder = ["-m", *rest], os.getcwd()
        source = f"with vars(__import__('sys')).pop('_program'): __import__('runpy')._run_module_as_main({name!a})\n"
        self.function, self.arguments = run_string, (source.encode(), SOURCE_FLAGS)

    def begin(self) -> None:
        vars(sys)["_program"] = self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, SystemExit):
            if isinstance(error.code, int) and 0 <= error.code < 256:
                exit_codes.append(int(error.code))
        elif error is not None and hasattr(sys, "excepthook"):
            self.excepthook, sys.excepthook = sys.excepthook, self.report

    def report(self, kind: "Any", error: BaseException, traceback: "Any") -> None:
        sys.excepthook, sys.last_traceback = self.excepthook, traceback.tb_next
        self.excepthook(kind, error.with_traceback(traceback.tb_next), traceback.tb_next)


def program_for(words: "list[str]") -> Program:
    """`words` are the interpreter's arguments."""
    if words[0] == "-c":
        return Source(words[1:])
    return Module(words[1:]) if words[0] == "-m" else File(words)
