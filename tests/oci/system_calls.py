"""Runs in a container on x86-64, and prints each system call that the seccomp filters allow.

No call is executed. A child adds a filter that hands every call to its tracer, which kills the child. A filter that
denies a call ranks above that one, so the child then gets to an instruction that ends it with SIGILL.
"""

import ctypes
import mmap
import os
import signal
import struct

TRACE_ME, CONTINUE, SET_OPTIONS, TRACE_SECCOMP, RETURN_TRACE = 0, 7, 0x4200, 0x80, 0x7FF00000
NATIVE = b"\x0f\x05", [b"\xb8", b"\xbf", b"\xbe", b"\xba"]
I386 = b"\xcd\x80", [b"\xb8", b"\xbb", b"\xb9", b"\xba"]
libc = ctypes.CDLL(None)
page = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE | 0x40, prot=7)  # MAP_32BIT
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
page[2048:2072] = struct.pack("HPHBBI", 1, address + 2064, 6, 0, 0, RETURN_TRACE)


def code_for(abi, *words):
    entry, registers = abi
    return (
        b"".join(move + struct.pack("<I", word) for move, word in zip(registers, [*words, 0, 0, 0], strict=False))
        + entry
    )


def is_allowed(abi, *words):
    code = code_for(NATIVE, 317, 1, 0, address + 2048) + code_for(abi, *words) + b"\x0f\x0b"
    page[: len(code)] = code
    child = os.fork()
    if child == 0:
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.kill(os.getpid(), signal.SIGSTOP)
        ctypes.CFUNCTYPE(None)(address)()
    os.waitpid(child, 0)
    assert libc.ptrace(SET_OPTIONS, child, 0, TRACE_SECCOMP) == 0
    libc.ptrace(CONTINUE, child, 0, 0)
    stop = os.WSTOPSIG(os.waitpid(child, 0)[1])
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert stop in [signal.SIGTRAP, signal.SIGILL], (words, stop)
    return stop == signal.SIGTRAP


# The kernel lets 335 and 336 pass every filter. They are for its own probes.
calls = [("native", NATIVE, number) for number in range(480) if number not in [335, 336]]
calls += [("x32", NATIVE, 0x40000000 | number) for number in [*range(480), *range(512, 548)]]
calls += [("i386", I386, number) for number in range(480)]
for name, abi, clone, personality, socket in [("native", NATIVE, 56, 135, 41), ("i386", I386, 120, 136, 359)]:
    calls += [(name, abi, number, 1 << bit) for number in [clone, personality] for bit in range(32)]
    calls += [(name, abi, socket, family) for family in range(46)]
for name, abi, *words in calls:
    if is_allowed(abi, *words):
        print(name, *words)
