"""One round of each feature through Python, `batch` and MCP, in turns with the same work on the host.

The method "library" is the time that the C++ library itself reports for the calls from Python.
"""

import contextlib
import functools
import http.server
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sampling import MIB, compare, make_tree, on_host

import cofferdam
from cofferdam._program import find_program

Json = dict[str, Any]
Ask = Callable[[Json], Json]
Work = Callable[[int], object]
POLICY = Path(__file__).parents[1] / "policies/sample.json"


@contextlib.contextmanager
def line_server(*arguments: str | Path) -> Iterator[Ask]:
    """Yields a function that sends the program a line, and returns its answer."""
    pipe = subprocess.PIPE
    with subprocess.Popen([find_program(), *arguments], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as program:

        def ask(line: Json) -> Json:
            assert program.stdin and program.stdout
            program.stdin.write(json.dumps(line).encode() + b"\n")
            program.stdin.flush()
            answer: Json = json.loads(program.stdout.readline())
            return answer

        yield ask


@contextlib.contextmanager
def mcp_server(*options: str | Path) -> Iterator[Callable[..., Json]]:
    """Yields a function that calls a tool, and returns its answer, which is empty if the call has failed."""
    with line_server("mcp", *options) as ask:
        ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}})

        def call(tool: str, **arguments: object) -> Json:
            params = {"name": tool, "arguments": arguments}
            result = ask({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})["result"]
            answer: Json = result.get("structuredContent", {})
            return {} if result.get("isError") or answer.get("exitCode") else answer

        yield call


def measure_command(
    workload: str, count: int, script: str, baseline: Work, options: Json, fields: Json | None = None
) -> None:
    """Times one script through each interface. `options` are the runner's, and `fields` the request's."""
    flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in options.items()]
    totals: list[float] = []
    with (
        cofferdam.Runner(**options) as runner,
        line_server("batch", "--trust-requests", *flags) as ask,
        mcp_server(*flags) as call,
    ):

        def by_runner(_: int) -> bool:
            result = runner.run(script, **fields or {})
            totals.append(result.times["total"] * 1000)
            return result.succeeded

        methods = {
            "baseline": baseline,
            "Runner": by_runner,
            "batch": lambda _: ask({"script": script, **(fields or {})})["succeeded"],
        }
        if not fields:
            methods["MCP"] = lambda _: call("bash_execute", command=script)
        compare(workload, count, methods)
    print(*(f"{workload}\tlibrary\t{total}" for total in totals[1:]), sep="\n")


def bash(script: str, cwd: Path | None = None, stdin: bytes | None = None) -> Work:
    return lambda _: on_host("bash", "-c", script, cwd=cwd, stdin=stdin) is not None


def measure_commands() -> None:
    clean = {"isolation": "clean"}
    for workload, count, script in (
        ("A pipeline", 20, "seq 1000 | sort -r | head -3"),
        ("5 MiB of output", 5, "seq 800000"),
        ("Python prints 200,000 lines", 2, "python3 -c 'for n in range(200_000): print(n)'"),
    ):
        measure_command(workload, count, script, bash(script), clean)
    for lines, count in ((3, 20), (1000, 5)):
        script = "\n".join(f"echo 'step {number}' >/dev/null" for number in range(lines))
        measure_command(f"{lines:,} lines under the policy", count, script, bash(script), {**clean, "policy": POLICY})
    text = "a line of input\n" * MIB
    measure_command("16 MiB of text on stdin", 3, "wc -l", bash("wc -l", None, text.encode()), clean, {"stdin": text})
    names = [f"f{number}" for number in range(50)]
    with tempfile.TemporaryDirectory() as folder:
        script = "for n in {0..49}; do echo $n >f$n; done"

        def run_and_read(number: int) -> bool:
            return bool(bash(script, Path(folder))(number)) and all([Path(folder, n).read_bytes() for n in names])

        measure_command("Collecting 50 files", 5, script, run_and_read, clean, {"collect": names})


def measure_workspaces(folder: Path) -> None:
    script = "grep -rl 'function_7(' . && echo note >>notes"
    for files, count in ((20, 10), (2000, 3)):
        tree = make_tree(folder / str(files), files)
        baseline = bash(script, make_tree(folder / f"host{files}", files))
        for mode in ("clean", "reuse"):
            options = {"isolation": mode, "workspace": tree}
            measure_command(f"A workspace of {files:,} files, {mode}", count, script, baseline, options)
        stored = {"isolation": "reuse", "store": folder / f"{files}.db", "tenant": "one"}
        with cofferdam.Runner(store=folder / f"{files}.db") as runner:
            runner.workspaces.import_folder("one", tree)
        measure_command(f"A stored workspace of {files:,} files", count, script, baseline, stored)


def measure_sandbox(folder: Path) -> None:
    tree = folder / "flat"
    tree.mkdir()
    for number in range(5000):
        (tree / f"entry{number}").write_text("text\n" * 100)
    make_tree(tree, 0)
    with (
        cofferdam.Runner() as runner,
        runner.sandbox(workspace=tree) as box,
        line_server("batch", "--workspace", tree) as ask,
        mcp_server("--persistent-shell", "--workspace", tree) as call,
    ):
        script = "cd /tmp && /bin/echo hello"
        shell_id = call("bash_execute", command="true", shell_id="new")["shellId"]
        in_shell: dict[str, Work] = {
            "baseline": bash(script),
            "Runner": lambda _: box.run(script, shell="main").succeeded,
            "batch": lambda _: ask({"script": script, "sandbox": "one", "shell": "main"})["succeeded"],
            "MCP": lambda _: call("bash_execute", command=script, shell_id=shell_id),
        }
        compare("A command in a shell", 20, in_shell)
        listing: dict[str, Work] = {
            "baseline": lambda _: on_host("ls", "-l", tree),
            "Runner": lambda _: len(box.list_files()) == 5000,
        }
        compare("Listing 5,000 files", 3, listing)
        reading: dict[str, Work] = {
            "baseline": lambda _: on_host("cat", tree / "entry7"),
            "Runner": lambda _: box.read_file("entry7"),
            "MCP": lambda _: call("read_file", path="/home/agent/workspace/entry7"),
        }
        compare("Reading a small file", 20, reading)
        source = make_tree(folder / "source", 1000)
        copying: dict[str, Work] = {
            "baseline": bash("d=$(mktemp -dp /dev/shm); cp -r . $d; rm -r $d", source),
            "Runner": lambda _: box.copy_in(source, "/tmp/copy") == [] and box.run("rm -r /tmp/copy").succeeded,
        }
        compare("Copying 1,000 files in, and deleting them", 3, copying)


def measure_proxy(folder: Path) -> None:
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        for workload, size, count in (("1 KiB", 1024, 10), ("64 MiB", 64 * MIB, 2)):
            (folder / "download").write_bytes(os.urandom(size))
            script = f"curl -sSf --noproxy '' -o /dev/null http://{address}/download"
            options = {"isolation": "clean", "allow_host": address}
            measure_command(f"{workload} through the proxy", count, script, bash(script), options)
        server.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure_commands()
        measure_workspaces(Path(scratch))
        measure_sandbox(Path(scratch))
        measure_proxy(Path(scratch))
