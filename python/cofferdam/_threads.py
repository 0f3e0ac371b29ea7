"""The package's own threads, and what becomes of their work in a forked child."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Protocol


class _OwnThread(threading.Thread):
    pass


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """Starts a thread that calls may wait for."""
    thread = _OwnThread(target=work, name="cofferdam" + work.__name__, daemon=True)
    thread.start()
    return thread


def may_wait() -> bool:
    """False in a finalizer that the garbage collector runs on a thread from `start_thread`."""
    return not isinstance(threading.current_thread(), _OwnThread)


class Owned(Protocol):
    def disown(self) -> None:
        """Lets go of its descriptors in a forked child, without a lock and without a word to the other side."""


no_fork = threading.RLock()
"""Hold this from opening a descriptor until `disown_after_fork`, so that no child keeps one without knowing."""
_owned: weakref.WeakSet[Owned] = weakref.WeakSet()


def disown_after_fork(owned: Owned) -> None:
    with no_fork:
        _owned.add(owned)


def _disown_all() -> None:
    for owned in list(_owned):
        owned.disown()
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_disown_all)
