"""One round of cells in an interpreter, in turns with ipykernel on the host."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from typing import Any, Literal

from jupyter_client.manager import start_new_kernel  # type: ignore[import-not-found, unused-ignore]
from sampling import compare, sample

import cofferdam

CELLS = {
    "A cell": "x = 6 * 7\nx",
    "A cell that prints 1,000 lines": "for n in range(1000): print(n)",
    "A cell that displays 1 MiB of HTML": "class Page:\n    def _repr_html_(self): return 'x' * (1 << 20)\nPage()",
}
ENGINES: tuple[Literal["docker-cli", "oci"], ...] = "docker-cli", "oci"


@contextlib.contextmanager
def kernel() -> Iterator[Any]:
    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
    try:
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def in_kernel(client: Any, source: str) -> bool:
    return bool(client.execute_interactive(source, output_hook=lambda _: None)["content"]["status"] == "ok")


def measure_first_cells() -> None:
    samples: list[str] = []
    for engine in ENGINES:
        with cofferdam.Runner(engine=engine) as runner:
            for _ in range(3):
                with runner.sandbox() as box:
                    # The pool starts the next container meanwhile.
                    time.sleep(1)
                    with sample("The first cell", f"in an open sandbox, {engine}", samples):
                        assert box.python(CELLS["A cell"], interpreter="main").succeeded
        with contextlib.ExitStack() as stack, sample("The first cell", "ipykernel, with its start", samples):
            assert in_kernel(stack.enter_context(kernel()), CELLS["A cell"])
    print(*samples, sep="\n")


def measure_cell(workload: str, source: str, box: cofferdam.Sandbox, client: Any) -> None:
    methods = {
        "ipykernel": lambda _: in_kernel(client, source),
        "Runner": lambda _: box.python(source, interpreter="main").succeeded,
    }
    compare(workload, 100 if workload == "A cell" else 10, dict(methods))


if __name__ == "__main__":
    measure_first_cells()
    with cofferdam.Runner() as shared, shared.sandbox() as opened, kernel() as started:
        for name, cell in CELLS.items():
            measure_cell(name, cell, opened, started)
