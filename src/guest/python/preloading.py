"""Imports the preloaded modules for template.py, and watches what they take from their surroundings.

A new interpreter would import them again in each run. So a worker has to renew what they drew at random, put back the
files that they made, and check that what they read is still the same. Where that cannot be done, the template exits.
"""

import builtins
import io
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

MAX_LEFT_BYTES = 4 << 20

# A call that passes through these is on behalf of their caller.
GO_BETWEENS = {__name__, "held_back", "os", "posixpath", "genericpath", "pathlib", "importlib", "random", "secrets"}
# These draw random numbers while they are imported, and no result depends on which, or `Preload.renew` redraws.
HARMLESS_DRAWS = {"tempfile", "sympy.core.random", "sympy.core.symbol"}
# These take entropy or the working directory while they are imported, and `Preload.renew` replaces it.
RENEWED = {"multiprocessing.process", "numpy.random", "numpy.random._pickle", "tempfile"}


def calling_module() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in GO_BETWEENS:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def refuse(cause: str) -> "NoReturn":
    """Ends the template at once, since a module could catch an exception."""
    os.write(2, f"\n{cause}\n".encode(errors="replace"))
    os._exit(1)


def may_change(path: str) -> bool:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return not os.statvfs(path).f_flag & os.ST_RDONLY


def stamp_of(path: str) -> "tuple[int, int, int] | None":
    # Most of these paths are missing, and an exception would have a worker copy many pages.
    if not os.access(path, os.F_OK):
        return None
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def what_is_at(path: str, listed: bool) -> object:
    """Returns what a module can have learnt from the path. The times of a folder change with every run."""
    if not os.path.isdir(path):
        return stamp_of(path)
    return sorted(os.listdir(path)) if listed else "folder"


def entries_in(folders: "list[str]") -> "list[str]":
    """Returns the paths below the folders, each after its parent. It enters no other mount."""
    paths = []
    for top in folders:
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = [name for name in subfolders if not os.path.ismount(os.path.join(folder, name))]
            paths += [os.path.join(folder, name) for name in subfolders + files]
    return paths


def content_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(MAX_LEFT_BYTES + 1)


class Spy:
    """Stands in for a function, and reports each call before it makes it. It compares equal to that function."""

    def __init__(self, function: "Callable[..., Any]", report: "Callable[..., None]") -> None:
        self.function = function
        self.report: Callable[..., None] | None = report

    def __call__(self, *arguments: "Any", **keywords: "Any") -> "Any":
        if self.report and sys._getframe(1).f_globals is not globals():
            self.report(*arguments, **keywords)
        return self.function(*arguments, **keywords)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.function, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)


class Generators:
    """Tells which of the `random` module's generators have a seed that was chosen, and which one from the system."""

    def __init__(self, module: "Any") -> None:
        self.module = module
        self.shared = self.module._inst
        self.seed, self.shared_seed = self.module.Random.seed, self.module.seed
        self.state_of = self.module.Random.__base__.getstate
        self.from_system = {id(self.shared): (self.shared, "random", self.state_of(self.shared))}
        self.chosen_state: object = None
        self.watching = True

        def seed(generator: "Any", a: object = None, *arguments: "Any", **keywords: "Any") -> None:
            if self.watching and id(generator) in self.from_system:
                self.require_unused(*self.from_system.pop(id(generator)))
            self.seed(generator, a, *arguments, **keywords)
            if self.watching and a is None:
                self.from_system[id(generator)] = (generator, calling_module(), self.state_of(generator))

        self.module.Random.seed, self.module.seed = seed, self.shared.seed.__class__(seed, self.shared)

    def require_unused(self, generator: object, owner: str, state: object) -> None:
        if owner not in HARMLESS_DRAWS and self.state_of(generator) != state:
            refuse("a preloaded module has drawn a random number")

    def stop_watching(self) -> None:
        self.watching = False
        self.module.Random.seed, self.module.seed = self.seed, self.shared_seed
        for entry in self.from_system.values():
            self.require_unused(*entry)
        # The module seeds its shared generator anew in every fork, whatever a module has chosen.
        if self.from_system.pop(id(self.shared), None) is None:
            self.chosen_state = self.shared.getstate()

    def renew(self) -> None:
        for generator, _, _ in self.from_system.values():
            self.seed(generator)
        if self.chosen_state:
            self.shared.setstate(self.chosen_state)


class ImportWatch:
    """A finder that calls `on_import` with one module, as soon as that has been imported."""

    def __init__(self, name: str, on_import: "Callable[[Any], None]") -> None:
        self.name, self.on_import = name, on_import
        self.loader: Any = None

    def find_spec(self, name: str, *_: object) -> object:
        spec: Any = None
        if name == self.name:
            finders = [finder for finder in sys.meta_path if not isinstance(finder, ImportWatch)]
            spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)))
            self.loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.on_import(module)


def native_seeders() -> "list[Callable[[], object]]":
    """Returns the functions that seed the shared generators of numpy and torch, unless a module has chosen a seed."""
    seeders = []
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    bits = numpy_random.mtrand._rand._bit_generator if numpy_random else None
    if numpy_random and bits is not None and bits._seed_seq is not None:
        now, at_first = bits.state["state"], type(bits)(bits._seed_seq).state["state"]
        if now["pos"] != at_first["pos"] or now["key"].tobytes() != at_first["key"].tobytes():
            sys.exit("a preloaded module has drawn a random number")
        seeders.append(numpy_random.seed)
    # A seed from the system has 64 random bits.
    if torch and torch.initial_seed() >> 32:
        seeders.append(torch.seed)
    return seeders


class Preload:
    """The imported modules' hold on their surroundings."""

    def __init__(self, names: "list[str]", import_more: "Callable[[], None]", wiped_folders: "list[str]") -> None:
        self.variables: set[str] = set()
        self.lists_variables = False
        self.cwd: str | None = None
        self.paths: dict[str, bool] = {}  # Each with whether it was listed.
        self.generators: Generators | None = None
        before = set(entries_in(wiped_folders))
        self.import_all(names, import_more)
        if self.generators:
            self.generators.stop_watching()
        self.seeders = native_seeders()

        made = [path for path in entries_in(wiped_folders) if path not in before]
        self.left = [(path, os.lstat(path).st_mode, content_of(path) if os.path.isfile(path) else b"") for path in made]
        is_plain = all(stat.S_ISREG(mode) or stat.S_ISDIR(mode) for _, mode, _ in self.left)
        in_cwd = any(path.startswith(os.getcwd() + "/") for path in made)
        if in_cwd or not is_plain or sum(len(content) for _, _, content in self.left) > MAX_LEFT_BYTES:
            sys.exit("a preloaded module has left files that cannot be put back")
        self.found = {
            path: (listed, what_is_at(path, listed))
            for path, listed in self.paths.items()
            if os.path.abspath(path) not in made and (not os.path.isabs(path) or may_change(path))
        }

    def import_all(self, names: "list[str]", import_more: "Callable[[], None]") -> None:
        environ_type: Any = type(os.environ)
        look_up, list_all = environ_type.__getitem__, environ_type.__iter__

        def note_variable(environ: object, name: str) -> object:
            self.variables.add(os.fsdecode(name))
            return look_up(environ, name)

        def note_all_variables(environ: object) -> object:
            self.lists_variables = True
            return list_all(environ)

        reports: dict[tuple[object, str], Callable[..., None]] = {
            **{(os, name): self.note_path for name in ("stat", "lstat", "access", "mkdir", "open")},
            **{(os, name): self.note_listing for name in ("listdir", "scandir")},
            **{(module, "open"): self.note_open for module in (builtins, io)},
            (os, "getcwd"): self.note_cwd,
            (os, "urandom"): self.note_entropy,
        }
        if "random" in sys.modules:
            reports[sys.modules["random"], "_urandom"] = self.note_entropy
            self.watch_generators(sys.modules["random"])
        spies = []
        for (module, name), report in reports.items():
            spies.append(Spy(getattr(module, name), report))
            setattr(module, name, spies[-1])
        environ_type.__getitem__, environ_type.__iter__ = note_variable, note_all_variables
        watch: Any = ImportWatch("random", self.watch_generators)
        sys.meta_path.insert(0, watch)
        for name in names:
            try:
                __import__(name)
            except BaseException as error:
                refuse(f"import {name}: {type(error).__name__}: {' '.join(str(error).split())}")
        import_more()
        sys.meta_path.remove(watch)
        environ_type.__getitem__, environ_type.__iter__ = look_up, list_all
        for spy in spies:
            spy.report = None
        for module in list(sys.modules.values()):
            names_of_module = vars(module) if isinstance(module, type(sys)) else {}
            names_of_module.update({name: item.function for name, item in names_of_module.items() if type(item) is Spy})

    def watch_generators(self, module: object) -> None:
        self.generators = Generators(module)

    def note_path(self, path: object = ".", *_: object, listed: bool = False, **keywords: object) -> None:
        if isinstance(path, (str, bytes, os.PathLike)) and keywords.get("dir_fd") is None:
            text = os.fsdecode(path)
            if not (text + "/").startswith(("/proc/", "/sys/", "/dev/")) and "\0" not in text:
                self.paths[text] = listed or self.paths.get(text, False)

    def note_listing(self, path: object = ".") -> None:
        self.note_path(path, listed=True)

    def note_open(self, file: object, mode: str = "r", *_: object, **__: object) -> None:
        self.note_path(file)
        # A cache is written once. This file would be written by every run.
        if not set(mode).isdisjoint("wa+") and isinstance(file, (str, bytes, os.PathLike)) and os.path.isfile(file):
            refuse(f"{calling_module()} rewrites {file!r} while it is imported")

    def note_cwd(self) -> None:
        if calling_module() not in RENEWED:
            self.cwd = os.getcwd()

    def note_entropy(self, *_: object) -> None:
        if calling_module() not in RENEWED:
            refuse(f"{calling_module()} draws a random number while it is imported")

    def renew(self) -> None:
        """Gives a new worker what a new interpreter would have drawn at random."""
        if self.generators:
            self.generators.renew()
        for seed in self.seeders:
            seed()
        if "multiprocessing.process" in sys.modules:
            sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)
        if "sympy.core.symbol" in sys.modules:
            dummy = sys.modules["sympy.core.symbol"].Dummy
            dummy._base_dummy_index = dummy._prng.randint(10**6, 9 * 10**6)

    def put_files_back(self) -> bool:
        """Makes the files that the imports have made, and returns False if the run has others in their place."""
        for path, mode, content in self.left:
            if os.path.lexists(path):
                if os.lstat(path).st_mode != mode or (stat.S_ISREG(mode) and content_of(path) != content):
                    return False
                continue
            if stat.S_ISDIR(mode):
                os.mkdir(path)
            else:
                with open(path, "xb") as file:
                    file.write(content)
            os.chmod(path, stat.S_IMODE(mode))
        return True

    def finds_the_same(self, absolute: bool) -> bool:
        """Whether the absolute or the relative paths that the modules have looked at are as they were."""
        if not absolute and self.cwd is not None and self.cwd != os.getcwd():
            return False
        return not self.found or all(
            what_is_at(path, listed) == found
            for path, (listed, found) in self.found.items()
            if path.startswith("/") == absolute
        )
