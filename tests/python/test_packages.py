"""Warm Python gives the result of `python3 -c` on a recent CPython, and with real packages.

scripts/test-python-packages installs those in the folder `RECENT_PYTHON`, and runs this.
"""

import os
import re
from pathlib import Path

import pytest

import cofferdam

PROGRAMS = [
    program
    for path in sorted(Path(__file__).with_name("programs").iterdir())
    for program in path.read_text().split("----\n")
]

WITH_PACKAGES = {
    "numpy": [
        "print(numpy.linalg.inv(numpy.eye(3) * 2), numpy.fft.fft([1, 0]))",
        "numpy.random.seed(3); print(numpy.random.rand(2))",
        "print(numpy.array([1.0]) / 0); numpy.zeros(2) + numpy.zeros(3)",
        "mapped = numpy.memmap('out', 'u1', 'w+', shape=4); mapped[:] = 65",
        "unclosed = open('out', 'wb'); numpy.save(unclosed, numpy.arange(3)); unclosed.write(b'end')",
        "class C:\n def __del__(self): print('gone')\nheld = numpy.array([C()])",
    ],
    "pandas": [
        "print(pandas.DataFrame({'k': list('aba'), 'v': [1, 2, 3]}).groupby('k').sum())",
        "unclosed = open('out', 'w'); pandas.DataFrame({'v': [1]}).to_csv(unclosed)",
        "import sqlite3; db = sqlite3.connect('out'); db.execute('pragma journal_mode=wal')\n"
        "pandas.DataFrame({'v': [1]}).to_sql('t', db)",
        "print(pandas.Timestamp('2020-01-01', tz='UTC')); pandas.Series([1])['missing']",
    ],
    "sympy": [
        "x = sympy.Symbol('x'); print(sympy.integrate(x * sympy.sin(x)), sympy.solve(x**2 - 4))",
        "sympy.core.random.seed(1); print(sympy.randprime(1, 10**9))",
        "sympy.sympify('1 +')",
    ],
    "matplotlib.pyplot": [
        "matplotlib.pyplot.plot([1, 3, 2]); matplotlib.pyplot.savefig('out', format='png')",
        "import os; print(os.listdir(matplotlib.get_cachedir()), matplotlib.get_backend())",
    ],
}


@pytest.fixture(scope="module")
def runner():
    mounts = {"/usr/local": os.environ["RECENT_PYTHON"]}
    with cofferdam.Runner(isolation="clean", mounts=mounts, jobs=1, output_limit=20_000, memory="1g") as shared:
        assert shared.python("import sys; print(sys.version_info >= (3, 12))").stdout == "True\n"
        yield shared


def outcome(result):
    # Containers differ in their names, and processes in their addresses.
    texts = (re.sub(r" at 0x\w+|'HOSTNAME', '\w+", "", text) for text in (result.stdout, result.stderr))
    return result.status, result.exit_code, *texts, result.files


def compare(runner, source, preload):
    settings = {"stdin": "one\ntwo\n", "collect": ["out"]}
    assert runner.python("import gc; print(gc.get_freeze_count() > 999)", preload=preload).stdout == "True\n"
    warm = runner.python(source, preload=preload, **settings)
    assert outcome(warm) == outcome(runner.run(["python3", "-c", source], **settings))


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_a_program_gives_the_same_result(runner, number):
    compare(runner, PROGRAMS[number], ["json", "random"])


@pytest.mark.parametrize(("module", "source"), [(key, each) for key in WITH_PACKAGES for each in WITH_PACKAGES[key]])
def test_a_program_with_a_package_gives_the_same_result(runner, module, source):
    compare(runner, f"import {module}\n{source}", [module])


@pytest.mark.parametrize(
    ("module", "value"),
    [
        ("numpy.random", "numpy.random.rand()"),
        ("pandas", "list(pandas.Series(range(9999)).sample(5))"),
        ("sympy", "sympy.randprime(1, 10**20)"),
        ("sympy", "sympy.Dummy().dummy_index"),
    ],
)
def test_random_values_differ_between_runs(runner, module, value):
    assert len({runner.python(f"import {module}; print({value})", preload=[module]).stdout for _ in range(4)}) == 4
