"""Cells in a sandbox's persistent Python, in an image that has only the standard library."""

import json
import signal
import threading

import pytest
from testing.support import until, warning_codes

import cofferdam


@pytest.fixture(scope="module")
def shared_box(runner):
    with runner.sandbox(memory="256m", env={"OF_SANDBOX": "1"}) as box:
        yield box


class Interpreter:
    def __init__(self, box, name):
        self.box, self.name = box, name

    def __call__(self, source, **settings):
        return self.box.python(source, interpreter=self.name, **settings)

    def value(self, source, **settings):
        result = self(source, **settings)
        assert result.succeeded, result
        return result.outputs[-1]["text/plain"]

    def start(self, source, **settings):
        """Returns the cell once it has printed something."""
        command = self.box.start_python(source, interpreter=self.name, **settings)
        assert command.read().data
        return command


@pytest.fixture
def cell(shared_box, request):
    interpreter = Interpreter(shared_box, request.node.name)
    yield interpreter
    interpreter("import os; os._exit(0)")


def test_variables_last_and_each_name_has_its_own(cell):
    first = cell("x = 41")
    assert (first.succeeded, first.outputs, first.exception, first.warnings) == (True, [], None, [])
    assert cell("x + 1").outputs == [{"text/plain": "42"}]
    assert cell.value("_ + 1") == "43"
    assert cell.value("sorted(name for name in dir() if name[0] != '_'), __name__") == "(['x'], '__main__')"
    assert Interpreter(cell.box, "another")("x").exception.name == "NameError"


@pytest.mark.parametrize("source", ["", "# only this", "None", "1;", "1 ; # quiet", "if True:\n    1", "x = 1"])
def test_a_cell_without_a_value(cell, source):
    result = cell(source)
    assert (result.succeeded, result.outputs) == (True, [])


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffx = 2\r\nx\r\n",
        "    x = 2\n    x\n",
        "'é'; 2 # why;",
        "%matplotlib inline\n2",
        "x = 2\n" + "#" * 3_000_000 + "\nx",
    ],
    ids=["saved on Windows", "indented", "a comment", "a magic", "large"],
)
def test_source_as_people_write_it(cell, source):
    assert cell.value(source) == "2"


def test_shell_lines_run_and_stay_text_in_a_string(cell):
    result = cell("for _ in 'ab':\n    !echo $OF_SANDBOX\ntext = '''\n!echo no\n'''\n%pip --version")
    assert result.stdout.startswith("1\n1\npip ")
    assert result.outputs == []
    assert cell.value("text") == repr("\n!echo no\n")


def test_a_shell_line_that_fails_says_so(cell):
    result = cell("!exit 3\n!true # a comment\nprint('on')")
    assert (result.stdout, result.stderr) == ("on\n", "[exit code 3]\n")


def test_closing_a_sandbox_closes_its_interpreters_files_and_waits_for_none_for_ever(tmp_path):
    source = """import gzip, json, threading, time
own = open('own', 'w'); own.write('1')
json.log = open('of_module', 'w'); json.log.write('2')
packed = gzip.open('packed', 'wt'); packed.write('3')
threading.Thread(target=time.sleep, args=[1000]).start()"""
    with cofferdam.Runner(store=tmp_path / "store.db", tenant="acme") as runner:
        with runner.sandbox() as box:
            assert box.python(source, interpreter="main").succeeded
            assert box.python("import atexit, time; atexit.register(time.sleep, 1000)", interpreter="stuck").succeeded
        assert runner.run("cat own of_module; zcat packed").stdout == "123"


def test_displays_come_in_order_before_the_value(cell):
    result = cell("""
class Table:
    def _repr_html_(self): return '<table>é</table>'
    def _repr_json_(self): return {'rows': [1, 2.5]}
    def _repr_png_(self): return b'\\x89PNG', {'width': 1}
    def _repr_latex_(self): raise ValueError('no latex')
    def __repr__(self): return 'Table'
class Anything:
    def __getattr__(self, name): return lambda: 'forged'
    def __repr__(self): return 'Anything \\udc80'
display(Table(), Anything())
display({'text/markdown': '*raw*'}, raw=True)
Table""")
    table = {"text/html": "<table>é</table>", "application/json": {"rows": [1, 2.5]}, "image/png": "iVBORw=="}
    assert result.outputs == [
        table | {"text/plain": "Table"},
        {"text/plain": "Anything \\udc80"},
        {"text/markdown": "*raw*"},
        {"text/plain": "<class '__main__.Table'>"},
    ]
    assert result.pictures == [b"\x89PNG"]
    assert "no latex" in result.stderr


def test_an_exception_has_the_cells_lines_and_keeps_the_state(cell):
    cell("def divide(n):\n    return n / 0")
    result = cell("kept = 1; display('before')\ndivide(kept)")
    assert (result.status, result.exit_code, result.outputs) == ("exited", 1, [{"text/plain": "'before'"}])
    assert (result.exception.name, result.exception.value) == ("ZeroDivisionError", "division by zero")
    lines = [line.strip() for line in result.exception.traceback.splitlines()]
    assert lines[1:5] == [
        'File "<cell 2>", line 2, in <module>',
        "divide(kept)",
        'File "<cell 1>", line 2, in divide',
        "return n / 0",
    ]
    assert cell.value("import inspect; kept, inspect.getsource(divide)[:10]") == "(1, 'def divide')"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("x = (", "SyntaxError"),
        ("return 1", "SyntaxError"),
        ("x = 1\n!= 2", "SyntaxError"),
        ("class C:\n    def __eq__(self, other): 1 / 0\nexit(C())", "SystemExit"),
        ("  x = 1\n y = 2\n      z", "IndentationError"),
        ("'\ud800'", "UnicodeDecodeError"),
        ("input('name? ')", "EOFError"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("exit('bad')", "SystemExit"),
        ("def f(): f()\nf()", "RecursionError"),
        ("class E(Exception):\n    def __str__(self): 1 / 0\nraise E", "E"),
        ("raise ValueError('x' * 10_000_000)", "ValueError"),
    ],
)
def test_no_exception_ends_the_interpreter(cell, source, name):
    cell("kept = 1")
    result = cell(source)
    assert (result.exit_code, result.exception.name, result.warnings) == (1, name, [])
    assert len(result.exception.traceback) < 33 << 10
    assert "<cofferdam>" not in result.exception.traceback
    assert cell.value("kept") == "1"


def test_a_successful_exit_and_closed_streams_end_only_the_cell(cell):
    assert cell("kept = 1; import os, sys; sys.stdout.close(); os.close(2); exit()").succeeded
    result = cell("print(kept, sys.stdin.read()); print(2, file=sys.stderr)")
    assert (result.stdout, result.stderr) == ("1 \n", "2\n")


def test_outputs_are_bounded(cell):
    cut = cell("'a' + 'x' * 5_000_000 + 'z'", output_limit=1000)
    text = cut.outputs[0]["text/plain"]
    assert (text[:3], text[-3:], len(text) < 1100, warning_codes(cut)) == ("'ax", "xz'", True, ["outputs_cut"])

    many = cell("for n in range(5000): display(n)\n'value'")
    assert (len(many.outputs), many.outputs[-1], warning_codes(many)) == (
        1000,
        {"text/plain": "'value'"},
        ["outputs_cut"],
    )

    page = "class Page:\n    def _repr_html_(self): return 'x' * 3_000_000\n    def __repr__(self): return 'Page'\n"
    large = cell(page + "display(Page(), Page(), Page()); 1")
    assert [sorted(bundle) for bundle in large.outputs] == [["text/html", "text/plain"]] * 2 + [["text/plain"]] * 2
    assert len(large.outputs[0]["text/html"]) == 3_000_000
    assert cell("Page()", display_limit=0).outputs == []


def test_a_cell_that_forges_messages_harms_only_its_own_result(cell):
    result = cell(
        """
import gc, _socket
channel, = [item for item in vars(display.__self__).values() if getattr(item, '__name__', '') == 'send']
for message in (b'?', b'o' + bytes(range(256)), b'x\\2' + bytes(7) + b'\\xff' * 8, *[b'+' + bytes(60_000)] * 200):
    channel(message)""",
        display_limit="1m",
    )
    assert (result.succeeded, result.outputs, result.exception) == (True, [], None)
    forged = (
        "class J:\n    def _repr_mimebundle_(self, **_): return {'application/json': [10 ** 4000], 'a\\n\"': 'b'}\nJ()"
    )
    assert cell(forged).outputs[0]['a\n"'] == "b"


def test_output_streams_and_includes_that_of_children(cell):
    source = """import os, subprocess, time
subprocess.run(['echo', 'child'])
while not os.path.exists('/tmp/go'): time.sleep(.01)
os.system('echo late >&2'); 5"""
    with cell.box.start_python(source, interpreter=cell.name) as command:
        assert command.read().data == b"child\n"
        cell.box.run("touch /tmp/go")
        assert [(chunk.stream, chunk.data) for chunk in command] == [("stderr", b"late\n")]
        assert command.wait().outputs == [{"text/plain": "5"}]
    assert cell("print(1); os.system('echo 2 >&2'); print(3)", merge_output=True).stdout == "1\n2\n3\n"
    assert cell("print('x' * 5_000_000)").stdout_bytes == 5_000_001


def test_workers_of_an_earlier_cell_print_into_the_present_one(cell):
    cell("import multiprocessing\ndef shout(n): print(n); return n * 2\npool = multiprocessing.Pool(1)")
    result = cell("pool.map(shout, [4])")
    assert (result.stdout, result.outputs) == ("4\n", [{"text/plain": "[8]"}])
    assert cell("pool.terminate(); import os\nif os.fork() == 0: print('child')\nelse: os.wait()").stdout == "child\n"


def test_what_is_printed_between_cells_is_dropped_and_blocks_nobody(cell):
    cell("""import os, threading, time
def chatter():
    while not os.path.exists('/tmp/talk'): time.sleep(.01)
    print('x' * 1_000_000); display(1); open('/tmp/talked', 'w')
threading.Thread(target=chatter).start()""")
    cell.box.run("touch /tmp/talk; until [ -e /tmp/talked ]; do sleep .01; done")
    result = cell("pass")
    assert (result.stdout, result.outputs) == ("", [])


def test_input_is_the_requests_or_none(cell):
    assert cell.value("input()", stdin="first\nunread\n") == "'first'"
    assert cell.value("import sys; len(sys.stdin.buffer.read())", stdin=bytes(2_000_000)) == "2000000"
    with cell.box.start_python("input()", interpreter=cell.name) as command:
        assert command.wait().exception.name == "EOFError"


def test_variables_apply_to_one_cell_and_a_directory_stays(cell):
    show = "import os; os.getcwd(), os.getenv('OWN'), os.getenv('OF_SANDBOX')"
    assert cell.value(show, cwd="/tmp", env={"OWN": "a=b", "OF_SANDBOX": "2"}) == "('/tmp', 'a=b', '2')"
    assert cell.value(show) == "('/tmp', None, '1')"
    assert cell("ran = 1", cwd="/missing").exception.name == "FileNotFoundError"
    with pytest.raises(cofferdam.CofferdamError, match="too large"):
        cell("1", env={name: "x" * 100_000 for name in "ABCD"})
    assert cell.value("'ran' in dir(), os.getcwd()") == "(False, '/tmp')"


def test_top_level_await_and_asyncio_run_both_work(cell):
    cell("import asyncio\nasync def twice(n):\n    await asyncio.sleep(0); return 2 * n")
    assert cell.value("await twice(2)") == "4"
    assert cell("task = asyncio.create_task(twice(3))\nawait asyncio.sleep(0)").succeeded
    assert cell.value("asyncio.run(twice(4))") == "8"
    assert cell.value("await task") == "6"
    failed = cell("await twice(None)")
    assert failed.exception.traceback.splitlines()[1].startswith('  File "<cell 6>"')
    assert failed.stderr == ""


@pytest.mark.parametrize(
    "wait",
    [
        "while True: pass",
        "time.sleep(600)",
        "await asyncio.sleep(600)",
        "asyncio.run(asyncio.sleep(600))",
        "subprocess.run('setsid sleep 601 & sleep 601', shell=True)",
        "threading.Event().wait()",
        "try: time.sleep(600)\nexcept KeyboardInterrupt: time.sleep(600)",
    ],
)
@pytest.mark.parametrize("how", ["timed_out", "cancelled"])
def test_a_stop_interrupts_the_cell_and_keeps_the_state(cell, wait, how):
    cell("import asyncio, subprocess, threading, time; kept = subprocess.Popen(['sleep', '602'])")
    if how == "timed_out":
        result = cell(wait, timeout=0.3)
    else:
        with cell.start("print(1)\n" + wait) as command:
            command.cancel()
            result = command.wait()
    assert (result.status, result.exception.name, result.warnings) == (how, "KeyboardInterrupt", [])
    assert cell.value("running = kept.poll() is None; kept.kill(); kept.wait(); running") == "True"
    assert cell.box.run("pgrep -fx 'sleep 601'").stdout == ""


def test_a_stopped_cell_that_awaits_does_not_go_on_in_a_later_one(cell):
    cell("import asyncio; ran = []")
    source = "try: await asyncio.sleep(600)\nfinally:\n    await asyncio.sleep(1)\n    ran.append('late')"
    stopped = cell(source, timeout=0.3)
    assert (stopped.status, stopped.exception.name) == ("timed_out", "KeyboardInterrupt")
    assert 'File "<cell 2>"' in stopped.exception.traceback
    before = cell.value("ran")
    assert cell.value("await asyncio.sleep(1.2); ran") == before


def test_the_cpu_limit_and_a_signal_interrupt_too(cell):
    burn = "import time\nend = time.process_time() + .2\nwhile time.process_time() < end: pass"
    assert cell(burn).cpu >= 0.2
    assert cell("kept = 1").cpu < 0.1
    assert cell("while True: pass", cpu_time=0.1).limit_hit == "cpu_time"
    with cell.start("print(1); time.sleep(600)") as command:
        command.send_signal(signal.SIGINT)
        result = command.wait()
    assert (result.status, result.exit_code, result.exception.name) == ("exited", 1, "KeyboardInterrupt")
    assert cell.value("kept") == "1"


@pytest.mark.parametrize(
    "prefix", ["", "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); "], ids=["usual", "undumpable"]
)
def test_the_peak_memory_is_the_cells_own(cell, prefix):
    # Each round has a new interpreter, which races with the guest as it starts.
    for _ in range(10):
        assert cell(prefix + "len(b'x' * (100 << 20))").peak_memory_bytes > 100 << 20
        assert cell("1").peak_memory_bytes < 50 << 20
        assert cell("len(b'x' * (130 << 20))").peak_memory_bytes > 130 << 20
        cell("import os; os._exit(0)")


def test_a_later_cell_has_its_peak_though_that_is_lower(cell):
    for _ in range(10):
        cell("len(b'x' * (100 << 20))")
        assert 30 << 20 < cell("len(b'x' * (30 << 20))").peak_memory_bytes < 80 << 20
        cell("import os; os._exit(0)")


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import os; os._exit(3)", "exited"),
        ("import ctypes; ctypes.string_at(0)", "signaled"),
        ("hoard = b'x' * (1 << 30)", "out_of_memory"),
    ],
)
def test_a_death_is_reported_and_the_next_cell_gets_a_new_interpreter(cell, source, status):
    cell("kept = 1")
    result = cell("print('last'); display(1)\n" + source)
    assert (result.status, result.succeeded, warning_codes(result)) == (status, False, ["interpreter_ended"])
    assert (result.stdout, result.outputs) == ("last\n", [{"text/plain": "1"}])
    after = cell("kept")
    assert (after.exception.name, after.warnings) == ("NameError", [])


def test_an_interpreter_that_ignores_the_interrupt_is_replaced_and_its_sandbox_stays(cell):
    with cell.start("import signal; signal.signal(2, signal.SIG_IGN); print(1)\nwhile True: pass") as command:
        command.cancel()
        result = command.wait()
    assert (result.status, warning_codes(result)) == ("cancelled", ["interpreter_ended"])
    assert cell.value("1") == "1"


def test_a_death_between_cells_is_reported_by_the_next(cell):
    pid = cell.value("import os; os.getpid()")
    cell.box.run(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep .01; done")
    assert warning_codes(cell("1")) == ["interpreter_replaced"]


def test_a_package_that_is_installed_meanwhile_can_be_imported(runner):
    build = """mkdir -p /tmp/w/late-1.dist-info /tmp/editable && cd /tmp/w
        echo 'X = 1' >late.py; echo /tmp/editable >late.pth; echo 'X = 2' >/tmp/editable/linked.py
        printf 'Metadata-Version: 2.1\\nName: late\\nVersion: 1\\n' >late-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >late-1.dist-info/WHEEL
        touch late-1.dist-info/RECORD; python3 -m zipfile -c /tmp/late-1-py3-none-any.whl *"""
    with runner.sandbox(timeout=120) as box:
        cell = Interpreter(box, "main")
        assert cell("import late").exception.name == "ModuleNotFoundError"
        assert box.run(build + " && pip install --no-index /tmp/late-*.whl").succeeded
        assert cell.value("import late, linked; late.X, linked.X") == "(1, 2)"
        box.write_file("mine.py", "X = 3")
        assert cell.value("import mine; mine.X") == "3"


def test_it_starts_from_the_template_if_that_is_ready(runner):
    with runner.sandbox(preload=["decimal"]) as box:
        until(lambda: box.python("pass").warm)
        cell = Interpreter(box, "main")
        result = cell("import sys; kept = 'decimal' in sys.modules\ndef f(): 1 / 0\nf()")
        assert result.warm
        assert "def f(): 1 / 0" in result.exception.traceback
        assert cell("import time; time.sleep(600)", timeout=0.2).warnings == []
        assert cell.value("import json; json.dumps(kept)") == "'true'"


def test_cells_of_one_interpreter_run_in_order_and_others_beside_them(cell):
    cell("import os, time; order = []")
    with cell.start("print(1)\nwhile not os.path.exists('/tmp/next'): time.sleep(.01)\norder.append(1)") as first:
        second = threading.Thread(target=cell, args=["order.append(2)"])
        second.start()
        Interpreter(cell.box, "beside")("open('/tmp/next', 'w')")
        assert first.wait().succeeded
    second.join()
    assert cell.value("order") == "[1, 2]"


def test_a_fork_has_the_files_and_a_new_interpreter(cell):
    cell("kept = 1; open('/tmp/note', 'w').write('a')")
    with cell.box.fork() as branch:
        assert Interpreter(branch, cell.name).value("open('/tmp/note').read(), 'kept' in dir()") == "('a', False)"


def test_another_user_needs_an_interpreter_of_its_own(runner):
    with runner.sandbox(user="root") as box:
        cell = Interpreter(box, "main")
        assert cell.value("import os; print(1, file=open('/dev/stdout', 'w')); os.getuid()", user="nobody") == "65534"
        assert cell("while True: pass", user="nobody", timeout=0.2).warnings == []
        with pytest.raises(ValueError, match="another user"):
            cell("1")


def test_what_is_no_cell_is_refused(runner, cell):
    box = cell.box
    for call in (
        lambda: runner.python("1", interpreter="main"),
        lambda: box.run("true", interpreter="main"),
        lambda: box.python(module="json", interpreter="main"),
        lambda: box.python("1", args=["a"], interpreter="main"),
        lambda: box.spawn("true", interpreter="main"),
    ):
        with pytest.raises(ValueError, match="an interpreter"):
            call()


@pytest.mark.parametrize("tiny_runner", ["oci"], indirect=True)
def test_an_image_without_python_says_so(tiny_runner):
    with tiny_runner.sandbox() as box:
        for _ in range(20):
            result = box.python("1", interpreter="main")
            assert (result.exit_code, result.stderr) == (127, "cofferdam: python3: command not found\n")


def test_the_gate_and_the_audit_log_see_each_cell(tmp_path):
    policy, log = tmp_path / "policy.json", tmp_path / "audit.jsonl"
    rule = {"command": "python3", "with": ["*forbidden*"], "decision": "block"}
    policy.write_text(json.dumps({"version": 2, "default": "allow", "rules": [rule]}))
    with cofferdam.Runner(policy=policy, audit_log=log) as runner, runner.sandbox(tenant="acme") as box:
        cell = Interpreter(box, "main")
        assert [cell(source).status for source in ("x = 1", "x = 'forbidden'")] == ["exited", "blocked"]
        assert cell.value("x") == "1"
    records = [json.loads(line) for line in log.read_text().splitlines()]
    seen = [(record["argv"][2], record["verdict"], record["tenant"]) for record in records if "interpreter" in record]
    assert seen == [("x = 1", "allow", "acme"), ("x = 'forbidden'", "block", "acme"), ("x", "allow", "acme")]
