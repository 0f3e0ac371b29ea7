"""What the benchmark's Python scripts share. They print a line for each sample: a workload, a method and its time."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"
HOST_PYTHON = BUILD / "packages/host/bin/python3"
IMAGE = "cofferdam-sandbox:latest"
MIB = 1 << 20


@contextlib.contextmanager
def sample(workload: str, method: str, samples: list[str]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    samples.append(f"{workload}\t{method}\t{(time.perf_counter() - start) * 1000}")


def measure(workload: str, method: str, count: int, succeeds: Callable[[int], object]) -> None:
    """Times `count` calls, after one that starts whatever they need."""
    samples: list[str] = []
    for number in range(count + 1):
        with sample(workload, method, samples):
            if not succeeds(number):
                raise RuntimeError(f"{workload}: {method} has failed")
    print(*samples[1:], sep="\n")


def compare(workload: str, count: int, methods: dict[str, Callable[[int], object]]) -> None:
    """Has the methods take two turns each, because the machine's speed drifts."""
    for _ in range(2):
        for method, succeeds in methods.items():
            measure(workload, method, count, succeeds)


def on_host(*command: str | Path, cwd: Path | None = None, stdin: bytes | None = None) -> bytes:
    """Returns the output of a command, which must succeed."""
    return subprocess.run(
        command, input=stdin, cwd=cwd, capture_output=True, env={"PATH": os.defpath}, check=True
    ).stdout


def docker(*arguments: str) -> str:
    return subprocess.check_output(["docker", *arguments], text=True).strip()


@contextlib.contextmanager
def container(*arguments: str) -> Iterator[str]:
    name = docker("run", "--detach", "--network=none", *arguments)
    try:
        yield name
    finally:
        docker("rm", "--force", name)


def make_tree(folder: Path, files: int) -> Path:
    """Makes source files of about 2 KiB, in folders of 25, that belong to the commands' user."""
    for number in range(files):
        path = folder / f"package{number // 25}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def function_{number}(value):\n    return value + {number}\n" * 40)
    if os.getuid() == 0:
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, 1000, 1000)
    return folder
