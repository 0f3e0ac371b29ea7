"""What a preloaded module does while it is imported makes no difference between warm and cold Python."""

import sqlite3

import pytest
from testing.support import until

import cofferdam

IS_WARM = "import gc; print(gc.get_freeze_count() > 999)"


@pytest.fixture
def with_module(tmp_path):
    """Returns a function that makes a runner which preloads the module `m`, with the given source."""
    runners = []

    def make(source):
        (tmp_path / "m.py").write_text(source)
        tmp_path.chmod(0o755)
        site = "/usr/local/lib/python3.11/dist-packages"
        runners.append(cofferdam.Runner(isolation="clean", jobs=1, mounts={site: tmp_path}, preload=["m"]))
        return runners[-1]

    yield make
    for each in runners:
        each.close()


@pytest.mark.parametrize(
    ("module", "value", "stays_warm"),
    [
        ("import random; own = random.Random()", "m.own.random()", True),
        ("import multiprocessing as p; p.current_process()", "bytes(m.p.current_process().authkey)", True),
        ("import tempfile; tempfile.mktemp()", "m.tempfile.mktemp()", True),
        ("import random; drawn = random.random()", "m.drawn", False),
        ("import uuid; drawn = uuid.uuid4()", "m.drawn", False),
        ("import secrets; drawn = secrets.token_hex()", "m.drawn", False),
    ],
)
def test_random_values_differ_between_runs(with_module, module, value, stays_warm):
    runner = with_module(module)
    values = {runner.python(f"import m; print({value})").stdout for _ in range(4)}
    assert len(values) == 4
    assert runner.python(IS_WARM).stdout == f"{stays_warm}\n"


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("import random; random.seed(5)", "print(m.random.random())"),
        ("import random; own = random.Random(5)", "print(m.own.random())"),
        ("import os; os.makedirs('/tmp/cache/deep')", "open('/tmp/cache/deep/f', 'x'); print('made')"),
        ("with open('/tmp/settings', 'x') as f: f.write('a')", "print(open('/tmp/settings').read())"),
        ("import os; found = os.path.exists('given')", "print(m.found)"),
        ("import os; found = os.listdir()", "print(m.found)"),
        ("import atexit; atexit.register(print, 'last')", "print('first')"),
        ("class C:\n def __del__(self): print('gone')\nkept = C()", "print('first')"),
    ],
)
def test_each_run_is_as_a_cold_one(with_module, module, source):
    runner = with_module(module)
    source = "import m; " + source
    for files in ({}, {}, {"given": ""}, {}):
        cold = runner.run(["python3", "-c", source], files=files)
        assert cold.succeeded
        assert runner.python(source, files=files).stdout == cold.stdout


def test_an_open_database_is_closed_at_exit(runner, tmp_path):
    source = """import sqlite3
db = sqlite3.connect("data")
db.executescript("pragma journal_mode = wal; create table kept(n); insert into kept values (7)")"""
    for preload in ([], ["sqlite3"]):
        (tmp_path / "copy").write_bytes(runner.python(source, collect=["data"], preload=preload).files["data"])
        assert sqlite3.connect(tmp_path / "copy").execute("select n from kept").fetchall() == [(7,)]


@pytest.mark.parametrize("value", ["", "1"])
def test_setting_the_buffering_keeps_python_warm(runner, value):
    result = runner.python(IS_WARM + "; import sys; print(sys.stdout.write_through)", env={"PYTHONUNBUFFERED": value})
    assert result.stdout == f"True\n{bool(value)}\n"


@pytest.mark.parametrize("isolation", ["clean", "fresh"])
def test_a_source_may_be_as_large_as_a_script(runner, isolation):
    source = "import os, sys\nn = 0\n" + "n += 1  # one of many checks\n" * 40_000
    result = runner.python(source + "print(n, sys.argv, input(), __name__); 1 / 0", stdin="in", isolation=isolation)
    assert result.stdout == "40000 ['-c'] in __main__\n"
    assert result.stderr.splitlines()[1] == '  File "<string>", line 40003, in <module>'


def test_a_path_file_that_is_edited_in_a_sandbox_takes_effect(runner):
    with runner.sandbox() as box:
        path_file = box.run("python3 -m site --user-site").stdout.strip() + "/editable.pth"
        box.run(f"mkdir -p $(dirname {path_file}) /tmp/old /tmp/new; echo /tmp/old >{path_file}")
        until(lambda: box.python(IS_WARM).stdout == "True\n")
        box.run(f"echo /tmp/new >{path_file}")
        assert box.python("import sys; print([p for p in sys.path if '/tmp/' in p])").stdout == "['/tmp/new']\n"
