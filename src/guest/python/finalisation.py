"""Lets a worker of template.py exit without the interpreter's finalisation, where that is known to be harmless.

Finalisation destroys every object, which takes longer than most programs do. But a destructor may run Python code,
flush a file, or close a database. So it is left out only if no object has a finaliser, and if every module that is
written in C is one whose destructors only free memory and close descriptors.
"""

import _thread
import _weakref
import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

MAX_BLOCKS_TO_EXAMINE = 100_000

HARMLESS_EXTENSIONS = frozenset(
    """_abc _ast _asyncio _bisect _blake2 _bz2 _codecs _collections _contextvars _csv _ctypes _datetime _decimal
    _elementtree _functools _hashlib _heapq _hmac _imp _io _json _locale _lzma _md5 _multibytecodec _opcode _operator
    _pickle _posixsubprocess _queue _random _sha1 _sha2 _sha256 _sha3 _sha512 _signal _socket _sre _ssl _stat
    _statistics _string _struct _suggestions _symtable _sysconfig _thread _tokenize _types _typing _uuid _warnings
    _weakref _zoneinfo _zstd array atexit binascii builtins cmath errno fcntl gc grp itertools marshal math mmap numpy
    pandas posix pwd pyexpat resource select sys termios time unicodedata zlib""".split()
)
# The weak references of these only maintain their own tables.
HARMLESS_CALLBACK_MODULES = frozenset(
    ("weakref", "_weakrefset", "logging", "_ctypes", "importlib._bootstrap", "_frozen_importlib")
)
HARMLESS_BUILT_IN_CALLBACKS = frozenset(("_destroy", "_localdummy_destroyed", "clear_locals"))


def is_harmless_module(name: str, module: object) -> bool:
    origin = getattr(object.__getattribute__(module, "__dict__").get("__spec__"), "origin", None) if module else None
    is_extension = isinstance(origin, str) and (origin == "built-in" or origin.endswith(".so"))
    return not is_extension or name.partition(".")[0] in HARMLESS_EXTENSIONS


def is_harmless_callback(callback: "Any") -> bool:
    if type(callback) is type(len):
        return callback.__name__ in HARMLESS_BUILT_IN_CALLBACKS
    owner = getattr(callback, "__module__", type(callback).__module__)
    return callback is None or owner in HARMLESS_CALLBACK_MODULES


def is_layer_of(item: object, streams: "Iterable[Any]") -> bool:
    return any(item in (stream, stream.buffer, getattr(stream.buffer, "raw", None)) for stream in streams)


def have_finalisers(objects: "list[Any]", all_kinds: "set[type]", streams: "Iterable[Any]") -> bool:
    """Whether destroying the objects could run any code, or flush a file other than the standard `streams`."""
    proxies = (_weakref.ProxyType, _weakref.CallableProxyType)
    kinds = {kind for kind in all_kinds if hasattr(kind, "__del__") or issubclass(kind, (_weakref.ref, *proxies))}
    if not kinds:
        return False
    for item in objects:
        kind = type(item)
        if kind not in kinds:
            continue
        if issubclass(kind, _weakref.ref):
            if not is_harmless_callback(item.__callback__):
                return True
        elif kind in proxies:
            # A proxy holds nothing but its callback.
            if not all(map(is_harmless_callback, gc.get_referents(item))):
                return True
        elif kind.__module__ != "_io" or not (getattr(item, "closed", False) or is_layer_of(item, streams)):
            return True
    return False


class Shortcut:
    """Decides whether a worker may exit early. Make it once the template is complete, and before it is frozen."""

    def __init__(self, streams: "list[Any]", marker: type, control: object, held_back: "dict[str, object]") -> None:
        self.marker = marker
        self.modules = frozenset(sys.modules)
        self.harmless = frozenset(name for name, module in held_back.items() if is_harmless_module(name, module))
        objects = [item for item in gc.get_objects() if item is not control]
        self.possible = all(is_harmless_module(*entry) for entry in sys.modules.items()) and not have_finalisers(
            objects, set(map(type, objects)), streams
        )
        del objects
        self.blocks = sys.getallocatedblocks()

    def new_modules_are_harmless(self) -> bool:
        # New ones come last, and looking at the others would copy their pages.
        count = len(self.modules)
        for name in reversed(sys.modules):
            if name in self.modules:
                break
            if name not in self.harmless and not is_harmless_module(name, sys.modules[name]):
                return False
            count += 1
        return count == len(sys.modules)

    def is_harmless(self, streams: "list[Any]") -> bool:
        # A list of very many objects could take the program over its memory limit.
        if not self.possible or sys.getallocatedblocks() > self.blocks + MAX_BLOCKS_TO_EXAMINE:
            return False
        if _thread._count() or gc.callbacks or gc.get_debug() or not self.new_modules_are_harmless():
            return False
        objects = gc.get_objects()
        kinds = set(map(type, objects))
        # The marker's one object is missing if the program has frozen its own objects.
        return self.marker in kinds and not have_finalisers(objects, kinds, streams)
