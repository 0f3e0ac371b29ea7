"""Keeps modules that template.py has imported out of `sys.modules`, until a program imports them.

A program then gets them as its own import would have made them: with the same other modules. Where that
import could have another result, as when a file hides a module, the import is left to run as usual.
"""

import _imp
import _thread
import atexit
import builtins
import os
import sys
import time
from os import listdir, stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

bootstrap: "Any" = sys.modules["_frozen_importlib"]
modules: "dict[str, Any]" = sys.modules


class Module:
    """What the import of one module has done."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parent, _, self.attribute = name.rpartition(".")
        self.object: Any = None
        self.imports = dict.fromkeys([self.parent] if self.parent else [])  # Those that failed too.
        self.copied: dict[tuple[str, str], object] = {}  # What `from MODULE import NAME` has given it.
        self.registrations: list[tuple[Callable[..., object], tuple[object, ...], dict[str, Any]]] = []
        self.is_in_parent = False

    def hide(self) -> None:
        self.object = modules.pop(self.name)

    def resume(self, parent: object) -> None:
        """Does what the import had to leave for the process that uses the module."""
        if self.is_in_parent:
            setattr(parent, self.attribute, self.object)
        for register, arguments, keywords in self.registrations:
            register(*arguments, **keywords)
            # This process is a fork already. The `random` module, for one, takes its new seed here.
            if "after_in_child" in keywords:
                keywords["after_in_child"]()
        if self.name == "threading":
            self.object.main_thread()._set_native_id()
        elif self.name == "logging":
            self.object._startTime = time.time_ns() if type(self.object._startTime) is int else time.time()


def record_imports(names: "list[str]") -> "dict[str, Module]":
    """Imports those of the modules that exist, and returns each module that is new."""
    records: dict[str, Module] = {}
    loading = [Module("")]
    load, import_statement = bootstrap._load_unlocked, builtins.__import__

    def recorded_load(spec: "Any") -> object:
        before = set(modules)
        loading.append(records.setdefault(spec.name, Module(spec.name)))
        try:
            return load(spec)
        finally:
            loading.pop().imports.update(dict.fromkeys(name for name in modules if name not in before))

    def recorded_import(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> object:
        absolute = bootstrap._resolve_name(name, globals["__package__"], level) if level else name
        loading[-1].imports[absolute] = None
        module = import_statement(name, globals, locals, fromlist, level)
        for item in fromlist or ():
            if f"{absolute}.{item}" in modules:
                loading[-1].imports[f"{absolute}.{item}"] = None
            elif item in vars(module):
                loading[-1].copied[absolute, item] = None
        return module

    def deferred(register: "Callable[..., object]") -> "Callable[..., object]":
        def defer(*arguments: object, **keywords: object) -> object:
            if not loading:
                return register(*arguments, **keywords)
            loading[-1].registrations.append((register, arguments, keywords))
            return arguments[0] if arguments else None

        return defer

    visible = set(modules)
    exit_module = modules.setdefault("atexit", atexit)
    replaced: list[tuple[object, str, object, object]] = [
        (bootstrap, "_load_unlocked", load, recorded_load),
        (builtins, "__import__", import_statement, recorded_import),
        (os, "register_at_fork", os.register_at_fork, deferred(os.register_at_fork)),
        (exit_module, "register", exit_module.register, deferred(exit_module.register)),
    ]
    for owner, attribute, _, replacement in replaced:
        setattr(owner, attribute, replacement)
    for name in names:
        try:
            __import__(name)
        except ModuleNotFoundError as error:
            if error.name not in (name, name.partition(".")[0]):
                raise
    for owner, attribute, original, _ in replaced:
        setattr(owner, attribute, original)
    loading.clear()
    return {name: records.get(name) or Module(name) for name in modules if name not in visible}


class HeldBack:
    """The modules that no program has imported yet."""

    def __init__(self) -> None:
        self.waiting: dict[str, Module] = {}
        self.listings: dict[str, tuple[object, set[str]]] = {}
        self.lock_for = bootstrap._ModuleLockManager

    def import_all(self, names: "list[str]") -> None:
        self.waiting = record_imports(names) if names else {}

    def hide(self) -> None:
        """Call it when the template needs the modules no more."""
        self.expected = {name: modules.get(name) for each in self.waiting.values() for name in each.imports}
        for each in self.waiting.values():
            each.copied = {(name, item): getattr(modules.get(name), item, None) for name, item in each.copied}
            each.is_in_parent = (
                getattr(modules.get(each.parent), "__dict__", {}).get(each.attribute) is modules[each.name]
            )
            if each.is_in_parent:
                delattr(modules[each.parent], each.attribute)
        for each in self.waiting.values():
            each.hide()
        self.path, self.meta_path, self.builtins = sys.path[:], sys.meta_path[:], dict(vars(builtins))
        self.path_hooks = sys.path_hooks[:]
        self.main_thread = _thread.get_ident()
        # An import calls this just before it looks in `sys.modules` once more, so no traceback gets a frame of ours.
        if self.waiting:
            bootstrap._ModuleLockManager = self.before_import

    def by_name(self) -> "dict[str, object]":
        return {name: each.object for name, each in self.waiting.items()}

    def release(self) -> None:
        """Lets go of every module, so that finalisation destroys objects in the order of a new interpreter."""
        bootstrap._ModuleLockManager = self.lock_for
        self.waiting, self.expected, self.builtins, self.meta_path, self.path_hooks = {}, {}, {}, [], []

    def before_import(self, name: str) -> object:
        if name in self.waiting:
            _imp.acquire_lock()
            try:
                if self.hand_over(name):
                    return self
            finally:
                _imp.release_lock()
        return self.lock_for(name)

    def __enter__(self) -> None:
        """The import of a module that has been handed over needs no lock."""

    def __exit__(self, *exception: object) -> None:
        pass

    def rehearse(self) -> None:
        """Makes the checks for a module that many programs import, and changes nothing."""
        needed: dict[str, Module | None] = {}
        self.add_needed("math", needed)
        self.would_be_the_same(needed, [])
        self.listings.clear()

    def hand_over(self, name: str) -> bool:
        needed: dict[str, Module | None] = {}
        self.add_needed(name, needed)
        new = [each for each in needed.values() if each]
        if not self.would_be_the_same(needed, new):
            self.waiting.pop(name, None)
            return False
        for each in new:
            each.resume(self.expected.get(each.parent))
        # Another thread sees all the modules at once, and only now that they are ready.
        modules.update({each.name: each.object for each in new})
        for each in new:
            del self.waiting[each.name]
        return True

    def add_needed(self, name: str, needed: "dict[str, Module | None]") -> None:
        """Adds a module after those that it imports. One that does not wait is added as None."""
        each = self.waiting.get(name)
        needed[name] = None
        if each:
            for other in each.imports:
                if other not in needed:
                    self.add_needed(other, needed)
            del needed[name]
            needed[name] = each

    def would_be_the_same(self, needed: "dict[str, Module | None]", new: "list[Module]") -> bool:
        # A new interpreter would look for these, some in vain.
        searched = {name.partition(".")[0] for name in needed if name not in modules}
        return (
            all(
                name not in modules if each else modules.get(name) is self.expected.get(name)
                for name, each in needed.items()
            )
            and all(
                needed[name] or getattr(modules.get(name), item, None) is value
                for each in new
                for (name, item), value in each.copied.items()
            )
            and ("threading" not in searched or _thread.get_ident() == self.main_thread)
            and vars(builtins) == self.builtins
            and sys.meta_path[: len(self.meta_path)] == self.meta_path
            and sys.path_hooks == self.path_hooks
            and [entry for entry in sys.path if entry in self.path] == self.path
            and not any(self.may_hide(entry, searched) for entry in sys.path if entry not in self.path)
        )

    def may_hide(self, entry: object, names: "set[str]") -> bool:
        """Whether an entry of `sys.path` may have a module with one of the names."""
        if not isinstance(entry, str):
            return True
        try:
            status = stat(entry or ".")
            stamp = status.st_dev, status.st_ino, status.st_mtime_ns
            if entry not in self.listings or self.listings[entry][0] != stamp:
                self.listings[entry] = stamp, {name.partition(".")[0] for name in listdir(entry or ".")}
        except (OSError, ValueError) as error:
            return not isinstance(error, FileNotFoundError)
        return not names.isdisjoint(self.listings[entry][1])
