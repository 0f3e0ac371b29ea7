"""The standard modules that warm Python imports ahead by default make no difference to a program."""

import pytest

USUAL = """array bisect collections collections.abc copy dataclasses datetime functools heapq json locale math random re
runpy shutil string typing unittest argparse inspect threading warnings importlib.util""".split()

PROGRAMS = [
    "import sys; print(sorted(sys.modules), len(sys.meta_path))",
    "import sys; print(hasattr(__import__('collections'), 'abc'), hasattr(__import__('importlib'), 'util'))",
    "import typing, collections; print(collections.abc.Sized, typing.re)",
    "import os; os.urandom = lambda n: bytes(n)\nimport random; print(random.SystemRandom().random())",
    "import sys; sys.modules['re'] = None\nimport json",
    "import sys, types; sys.modules['heapq'] = types.SimpleNamespace(nlargest=len)\n"
    "import difflib; print(difflib._nlargest)",
    "import sys, json; del sys.modules['json']\nimport json as again; print(again is json)",
    "import importlib, json; print(importlib.reload(json) is json, importlib.import_module('random').__name__)",
    "import sys; sys.path.clear()\nimport json",
    "open('bisect.py', 'w').write('print(1)')\nimport random",
    "import os, sys; os.mkdir('l'); open('l/keyword.py', 'w').write('1 / 0'); sys.path.insert(0, 'l')\n"
    "import collections",
    "import builtins as b; real = b.__import__; b.__import__ = lambda n, *a: print(n) or real(n, *a)\nimport bisect",
    "import sys\nclass F:\n def find_spec(n, *_): print(n)\nsys.meta_path.insert(0, F)\nimport string",
    "import decimal, fractions, numbers, pickle, re\n"
    "print(isinstance(decimal.Decimal(1), numbers.Number), pickle.loads(pickle.dumps(re.compile('a'))))",
    "import os, random; r, w = os.pipe()\nif os.fork() == 0: os.write(w, b'%r' % random.random()); os._exit(0)\n"
    "print(float(os.read(r, 99)) != random.random())",
    "import threading as t, os; print(t.main_thread().native_id == os.getpid(), len(t.enumerate()))\n"
    "t.Timer(.05, print, ['late']).start()",
    "import _thread; done = _thread.allocate_lock(); done.acquire()\n"
    "_thread.start_new_thread(lambda: print(__import__('json').dumps(1)) or done.release(), ()); done.acquire()",
    "import json; json.loads('{')",
    "import json.missing",
    "import dataclasses\n@dataclasses.dataclass\nclass C:\n def __del__(self): print('gone')\ndataclasses.kept = C()",
    "import sys, unittest; f = open(1, 'w', closefd=False); f.write('unflushed'); sys.exit(7)",
]


def assert_as_cold(runner, source, **settings):
    warm, cold = runner.python(source, **settings), runner.run(["python3", "-c", source], **settings)
    assert (warm.warm, cold.warm) == (True, False)
    assert (warm.exit_code, warm.stdout, warm.stderr) == (cold.exit_code, cold.stdout, cold.stderr)


@pytest.mark.parametrize("source", PROGRAMS)
def test_a_program_gives_its_cold_result(runner, source):
    assert_as_cold(runner, source)


@pytest.mark.parametrize("name", USUAL)
def test_an_import_brings_the_modules_that_it_brings_cold(runner, name):
    listing = "[(n, [k for k, v in vars(m).items() if type(v) is type(sys)]) for n, m in sorted(sys.modules.items())]"
    assert_as_cold(runner, f"import sys, {name}\nfor n, m in {listing}: print(n, sorted(m))")


@pytest.mark.parametrize("name", ["typing", "random", "unittest", "dataclasses"])
def test_the_module_is_not_imported_anew(runner, name):
    source = f"import gc, {name}; print(any(each is {name} for each in gc.get_objects()))"
    assert runner.python(source).stdout == "False\n"
    assert runner.python(source, memory="100m").stdout == "True\n"


@pytest.mark.parametrize("name", ["random.py", "heapq/__init__.py", "org.py"])
def test_a_file_of_the_run_hides_a_module(runner, name):
    assert_as_cold(runner, "import copy, random, difflib", files={name: "print(__name__)"})


def test_each_run_draws_other_random_numbers_even_in_a_thread_that_races_the_import(runner):
    source = """import sys, threading
sys.setswitchinterval(1e-6)
def draw():
    while "random" not in sys.modules: pass
    import random
    print(random.random())
threading.Thread(target=draw).start()
import random"""
    assert len({float(runner.python(source).stdout) for _ in range(40)}) == 40
