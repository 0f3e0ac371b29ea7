"""One round of everyday work through the Python package under `clean`, in turns with the same work on the host."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exercises import EXERCISES, FIVE_IMPORTS, PYTEST, SOLUTION, UNITTEST
from sampling import HOST_PYTHON, IMAGE, MIB, compare, container, make_tree, on_host

import cofferdam


def beside(workload: str, count: int, baseline: Callable[[int], object], ours: Callable[[int], object]) -> None:
    compare(workload, count, {"baseline": baseline, "Runner": ours})


def python_on_host(*arguments: str, cwd: Path | None = None) -> bool:
    on_host(HOST_PYTHON, *arguments, cwd=cwd)
    return True


def write_files(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def measure_python(runner: cofferdam.Runner, folder: Path) -> None:
    def source(workload: str, count: int, text: str) -> None:
        beside(workload, count, lambda _: python_on_host("-c", text), lambda _: runner.python(text).succeeded)

    files = {"main.py": FIVE_IMPORTS}
    write_files(folder, files)
    beside(
        "A Python file with five imports",
        20,
        lambda _: python_on_host("main.py", cwd=folder),
        lambda _: runner.python(file="main.py", files=files).succeeded,
    )
    source("The same as source", 20, FIVE_IMPORTS)
    source("A program that ends with unittest.main()", 15, UNITTEST)
    source("Printing 200,000 lines", 4, "for number in range(200_000): print(number)")

    for at_once in (1, 8):
        runner.prewarm(max(at_once, 2), preload=[])
        with ThreadPoolExecutor(at_once) as threads:
            beside(
                f"64 exercises, {at_once} at once",
                1,
                lambda _: all(threads.map(lambda text: python_on_host("-c", text), EXERCISES * 8)),
                lambda _: all(threads.map(lambda text: runner.python(text).succeeded, EXERCISES * 8)),
            )
    runner.prewarm(0, preload=[])


def measure_pytest(runner: cofferdam.Runner, folder: Path) -> None:
    """Each run has new files, so neither side finds a cache."""
    files = {"solution.py": SOLUTION, "test_solution.py": PYTEST}
    beside(
        "pytest on a small file",
        4,
        lambda _: python_on_host("-m", "pytest", "-q", cwd=write_files(Path(tempfile.mkdtemp(dir=folder)), files)),
        lambda _: (
            runner.python(module="pytest", args=["-q"], files=files, image="cofferdam-benchmark:python").succeeded
        ),
    )


def measure_files(runner: cofferdam.Runner, folder: Path) -> None:
    tree = make_tree(folder / "tree", 1000)
    search = "grep -rl 'function_777(' ."
    beside(
        "A search in a read-only workspace of 1,000 files",
        20,
        lambda _: on_host("bash", "-c", search, cwd=tree),
        lambda _: runner.run(search, workspace=tree, read_only=True).stdout,
    )

    files = {f"src/part{number}.txt": f"line {number}\n" * 50 for number in range(20)}

    def write_and_run(_: int) -> bytes:
        with tempfile.TemporaryDirectory(dir=folder) as empty:
            return on_host("bash", "-c", "cat src/*", cwd=write_files(Path(empty), files))

    beside("A command with 20 small files", 30, write_and_run, lambda _: runner.run("cat src/*", files=files).stdout)


def measure_streams(runner: cofferdam.Runner) -> None:
    data = os.urandom(64 * MIB)
    beside(
        "64 MiB of stdin",
        3,
        lambda _: int(on_host("bash", "-c", "cat | wc -c", stdin=data)) == len(data),
        lambda _: int(runner.run("cat | wc -c", stdin=data).stdout) == len(data),
    )
    text = "yes 'a line of text' | head -c 32M"
    beside(
        "32 MiB of output",
        3,
        lambda _: len(on_host("bash", "-c", text).decode()) == 32 * MIB,
        lambda _: len(runner.run(text, output_limit="32m").stdout) == 32 * MIB,
    )
    zeros = ["head", "-c", "64M", "/dev/zero"]

    def stream_on_host(_: int) -> bool:
        with subprocess.Popen(zeros, stdout=subprocess.PIPE) as process:
            pipe = process.stdout.fileno() if process.stdout else -1
            return sum(map(len, iter(lambda: os.read(pipe, 1 << 16), b""))) == 64 * MIB

    def stream(_: int) -> bool:
        with runner.start(zeros) as command:
            return sum(len(chunk.data) for chunk in command) == 64 * MIB

    beside("64 MiB of streamed output", 3, stream_on_host, stream)


def measure_sandbox_file(runner: cofferdam.Runner) -> None:
    data = os.urandom(32 * MIB)
    with runner.sandbox() as box, container("--tmpfs=/tmp", IMAGE, "sleep", "600") as name:

        def by_docker_exec(_: int) -> bool:
            subprocess.run(["docker", "exec", "-i", name, "sh", "-c", "cat >/tmp/f"], input=data, check=True)
            return subprocess.check_output(["docker", "exec", name, "cat", "/tmp/f"]) == data

        def by_sandbox(_: int) -> bool:
            box.write_file("/tmp/f", data)
            return box.read_file("/tmp/f") == data

        beside("Writing and reading 32 MiB in a sandbox", 2, by_docker_exec, by_sandbox)


if __name__ == "__main__":
    with cofferdam.Runner(isolation="clean") as shared, tempfile.TemporaryDirectory() as scratch:
        measure_python(shared, Path(scratch))
        measure_pytest(shared, Path(scratch))
        measure_files(shared, Path(scratch))
        measure_streams(shared)
        measure_sandbox_file(shared)
