"""Lets interpreter.py import packages that were installed after its start, and act on a module once it is imported."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def change_time(path: str) -> "int | None":
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def path_files_in(folder: str) -> "set[str]":
    try:
        return {name for name in os.listdir(folder) if name.endswith(".pth")}
    except OSError:
        return set()


class ImportWatch:
    """The first entry of `sys.meta_path`, so that it costs a cell that imports nothing no time."""

    def __init__(self, actions: "dict[str, Callable[[Any], None]]") -> None:
        self.actions = {}
        for name, action in actions.items():
            if name in sys.modules:
                action(sys.modules[name])
            else:
                self.actions[name] = action
        self.site = site = sys.modules.get("site")
        self.folders = site.getsitepackages() if site and hasattr(site, "getsitepackages") else []
        if site and site.ENABLE_USER_SITE:
            self.folders.insert(0, site.getusersitepackages())
        self.states = {folder: (change_time(folder), path_files_in(folder)) for folder in self.folders}
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if path is None:
            self.notice_new_packages()
        return self.spec_with_action(name, path) if name in self.actions else None

    def notice_new_packages(self) -> None:
        """Does for each folder of packages that has changed what `site` does at the start."""
        for index, folder in enumerate(self.folders):
            time, (last_time, last_files) = change_time(folder), self.states[folder]
            if time == last_time:
                continue
            files = path_files_in(folder)
            self.states[folder] = time, files
            sys.path_importer_cache.pop(folder, None)
            if folder not in sys.path:
                later = [sys.path.index(other) for other in self.folders[index + 1 :] if other in sys.path]
                sys.path.insert(min(later, default=len(sys.path)), folder)
            for name in sorted(files - last_files) if self.site else ():
                vars(self.site)["addpackage"](folder, name, None)

    def spec_with_action(self, name: str, path: "Any") -> "Any":
        spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: "Any") -> None:
            execute(module)
            # The loader of an archive serves all its modules.
            if module.__name__ == name:
                self.actions[name](module)

        spec.loader.exec_module = execute_and_act
        return spec
