"""Makes the workers of template.py, as children of the guest, so that no exit status ever comes to the template."""

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

libc, python_api = ctypes.PyDLL(None), ctypes.pythonapi

PR_GET_TID_ADDRESS = 40
CLONE_FLAGS = 0x8000 | 0x200000 | 0x1000000 | 17  # CLONE_PARENT, CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID and SIGCHLD
# The numbers of clone, get_robust_list and set_robust_list.
SYSTEM_CALLS = {"x86_64": (56, 274, 273), "aarch64": (220, 100, 99)}
POOL_SIZE = 16 << 10
LARGEST_POOLED_BLOCK = 512


def fork_twice() -> bool:
    """Returns whether this is the worker, which the guest adopts."""
    # The process between them only forks again, so it can skip the interpreter's work after a fork.
    middle = libc.fork()
    if middle < 0:
        os._exit(1)
    if middle == 0:
        if os.fork() != 0:
            os._exit(0)
        return True
    os.waitpid(middle, 0)
    return False


def choose_fork(packages: "set[str]") -> "Callable[[], bool]":
    """Returns `fork_twice`, or a function that does the same with one copy of the page tables.

    That one does what glibc's `fork` does, but cannot call the handlers that a native library has registered for it. So
    the preloaded `packages` must be of the standard library.
    """
    numbers = SYSTEM_CALLS.get(os.uname().machine) if sys.maxsize >> 32 else None
    if not numbers or not packages <= getattr(sys, "stdlib_module_names", set()):
        return fork_twice
    clone, get_robust_list, set_robust_list = map(ctypes.c_long, numbers)
    thread_id, robust_list, size, null = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_void_p()
    libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(thread_id), null, null, null)
    # In other C libraries, the address is not that of the thread's id.
    if not thread_id.value or ctypes.c_int.from_address(thread_id.value).value != os.getpid():
        return fork_twice
    call, flags = libc.syscall, ctypes.c_ulong(CLONE_FLAGS)
    call(get_robust_list, null, ctypes.byref(robust_list), ctypes.byref(size))
    before, in_parent, in_child = (
        getattr(python_api, "PyOS_" + name) for name in ("BeforeFork", "AfterFork_Parent", "AfterFork_Child")
    )

    def fork_once() -> bool:
        before()
        # The place of the last argument differs between the architectures.
        child = call(clone, flags, null, null, thread_id, thread_id)
        if child < 0:
            os._exit(1)
        if child != 0:
            in_parent()
            return False
        call(set_robust_list, robust_list, size)
        in_child()
        return True

    return fork_once


def fill_free_blocks() -> None:
    """Uses up the gaps between the template's objects, since a worker would copy a page for each one that it filled."""
    allocate = python_api["PyObject_Malloc"]
    allocate.argtypes, allocate.restype = (ctypes.c_size_t,), ctypes.c_size_t
    for size in range(16, LARGEST_POOLED_BLOCK + 1, 16):
        last = in_a_row = 0
        # The blocks of an unused pool come in order. The range is for another allocator.
        for _ in range(20_000):
            block = allocate(size)
            in_a_row, last = in_a_row + size if block == last + size else 0, block
            if in_a_row >= POOL_SIZE // 2:
                break
