"""Python files and modules, and the settings with which Python stays warm."""

import compileall
import json
import re
import shutil
import sysconfig
import zipfile
from pathlib import Path

import pytest
from testing.support import batch, program, until, warning_codes

import cofferdam

SHOW = """import sys
print(sys.argv, sys.orig_argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
print(type(__loader__).__name__, sorted(globals()))
def fail():
    return {}["key"]
fail()
"""
FILES = {"main.py": SHOW, "app/__init__.py": "import sys; print(sys.argv)", "app/__main__.py": SHOW, "-x.py": SHOW}


def outcome(result):
    return result.status, result.exit_code, result.stdout, result.stderr


@pytest.mark.parametrize(
    ("kind", "words", "stays_warm"),
    [
        ({"file": "main.py"}, ["main.py"], True),
        ({"file": "./app/../main.py"}, ["./app/../main.py"], True),
        ({"file": Path("/home/agent/workspace/app/__main__.py")}, ["/home/agent/workspace/app/__main__.py"], True),
        ({"file": "-x.py"}, ["./-x.py"], True),
        ({"file": "app"}, ["app"], False),
        ({"file": "missing.py"}, ["missing.py"], False),
        ({"module": "main"}, ["-m", "main"], True),
        ({"module": "app"}, ["-m", "app"], True),
        ({"module": "missing"}, ["-m", "missing"], True),
        ({"module": "json.tool"}, ["-m", "json.tool"], True),
        ({"module": "it's'); print(1) #"}, ["-m", "it's'); print(1) #"], True),
        ({"source": "import sys; print(sys.argv)"}, ["-c", "import sys; print(sys.argv)"], True),
    ],
)
def test_a_program_runs_as_under_python3(runner, kind, words, stays_warm):
    args = ["-v", "", "é b"]
    result = runner.python(**kind, args=args, files=FILES)
    assert outcome(result) == outcome(runner.run(["python3", *words, *args], files=FILES))
    assert result.warm == stays_warm


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfprint('bom')\r\n", b"# coding: latin-1\nprint('\xe9')", b"print('\xe9')", b"def f(:\n", b"", b"a\0"],
)
def test_a_file_is_read_as_python_reads_it(runner, content):
    files = {"f.py": content}
    assert outcome(runner.python(file="f.py", files=files)) == outcome(runner.run(["python3", "f.py"], files=files))


def test_an_archive_runs_whatever_its_name(runner, tmp_path):
    with zipfile.ZipFile(tmp_path / "app", "w") as archive:
        archive.writestr("__main__.py", "print('zipped')")
    assert runner.python(file="app.py", files={"app.py": (tmp_path / "app").read_bytes()}).stdout == "zipped\n"


def test_a_files_folder_hides_a_preloaded_module(runner):
    files = {"src/main.py": "import json", "src/json.py": "print('mine')"}
    assert runner.python(file="src/main.py", files=files, preload=["json"]).stdout == "mine\n"


def test_pytest_runs_warm(tmp_path):
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(sysconfig.get_path("purelib"), name), tmp_path / name)
    shutil.copy(Path(sysconfig.get_path("purelib"), "py.py"), tmp_path)
    compileall.compile_dir(tmp_path, quiet=1)
    tmp_path.chmod(0o755)
    tests = """import gc, pytest
def test_ahead(): print(not any(each is pytest for each in gc.get_objects()), file=open("ahead", "w"))
def test_fails(): assert [1, 2] == [1, 3]"""
    with cofferdam.Runner(isolation="clean", mounts={"/usr/local/lib/python3.11/dist-packages": tmp_path}) as runner:
        warm = runner.python(module="pytest", args=["-q"], files={"test_it.py": tests}, collect=["ahead"])
        cold = runner.run(["python3", "-m", "pytest", "-q"], files={"test_it.py": tests})
    assert (warm.warm, warm.exit_code, warm.files["ahead"]) == (True, 1, b"True\n")
    assert re.sub(r"in [\d.]+s", "", warm.stdout) == re.sub(r"in [\d.]+s", "", cold.stdout)
    assert "At index 1 diff: 2 != 3" in warm.stdout


@pytest.mark.parametrize("settings", [{"stack_size": "64m"}, {"env": {"PYTHONHASHSEED": "7"}}])
def test_a_stack_size_or_a_hash_seed_keeps_python_warm(runner, settings):
    source = "import os, resource as r; print(r.getrlimit(r.RLIMIT_STACK), os.getenv('PYTHONHASHSEED') and hash('a'))"
    result = runner.python(source, **settings)
    assert (result.warm, result.stdout) == (True, runner.run(["python3", "-c", source], **settings).stdout)
    assert runner.python(source).stdout == runner.run(["python3", "-c", source]).stdout != result.stdout
    with runner.sandbox() as box:
        until(lambda: box.python("").warm)
        assert until(lambda: (done := box.python(source, **settings)).warm and done.stdout) == result.stdout


def test_many_hash_seeds_do_not_each_get_a_container():
    with cofferdam.Runner(isolation="clean", engine="docker-api") as runner:
        results = [runner.python("print(hash('a'))", env={"PYTHONHASHSEED": str(seed)}) for seed in range(14)]
        assert [result.warm for result in results] == [True] * 8 + [False] * 6
        assert len({result.stdout for result in results}) == 14


@pytest.mark.parametrize(
    ("module", "cause"),
    [("nope", "import nope: ModuleNotFoundError: No module named 'nope'"), ("this", "prints something")],
)
def test_a_preload_that_fails_gives_a_warning_with_the_cause(runner, module, cause):
    result = runner.python("print(1)", preload=[module])
    assert (result.succeeded, result.warm, warning_codes(result)) == (True, False, ["preload_failed"])
    assert cause in result.warnings[0].text
    with runner.sandbox(preload=[module]) as box:
        assert cause in until(lambda: box.python("").warnings)[0].text
        assert box.run("true").warnings == []


def test_a_worker_is_a_whole_process(runner):
    source = """import ctypes, os, signal, threading
signal.signal(signal.SIGUSR1, lambda *_: print("raised"))
getattr(ctypes.CDLL(None), "raise")(signal.SIGUSR1)
thread = threading.Thread(target=signal.pthread_kill, args=[threading.get_ident(), signal.SIGUSR1])
thread.start(); thread.join()
print(os.getppid(), os.sched_getaffinity(0) == os.sched_getaffinity(threading.get_native_id()))"""
    assert runner.python(source).stdout == "raised\nraised\n1 True\n"


def test_the_program_and_batch_take_files_and_modules(workspace):
    (workspace / "main.py").write_text("import sys; print(sys.argv)")
    options = ["run", "--isolation", "clean", "--workspace", workspace, "--json"]
    for words, argv in (
        (["--python-file", "main.py", "a,b", "-v", "--", "[c]"], ["main.py", "a,b", "-v", "--", "[c]"]),
        (["--python-module", "main", "--", "-v"], ["/home/agent/workspace/main.py", "-v"]),
    ):
        result = json.loads(program(*options, *words, input="").stdout)
        assert (result["stdout"], result["warm"]) == (f"{argv}\n", True)
    assert "put -- before" in program("run", "--python-module", "main", "--memroy", "1g").stderr
    assert "--timeout was not expected" in program("run", "--python-file", "main.py", "a", "--timeout", "1").stderr

    lines = [{"python_file": "main.py", "args": ["a"]}, {"script": "true", "args": []}, {"python_module": ""}]
    results = batch(lines, "--isolation", "clean", "--workspace", workspace)
    assert (results[0]["stdout"], results[0]["warm"]) == ("['main.py', 'a']\n", True)
    assert "args goes with python" in results[1]["error"]
    assert "python_module must be a name" in results[2]["error"]


def test_wrong_arguments_are_refused(runner):
    for arguments in ({}, {"source": "", "file": "f"}, {"module": "m", "args": "-q"}):
        with pytest.raises(TypeError):
            runner.python(**arguments)
    with pytest.raises(cofferdam.InvalidRequestError, match="NUL"):
        runner.python(file="f", args=["a\0"])
