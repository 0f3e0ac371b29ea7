"""Finds the `cofferdam` program."""

import functools
import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

from ._errors import ProgramError


def find_program() -> str:
    """Returns $COFFERDAM_PROGRAM, or else the program that came with this package, or else the one on PATH."""
    program = os.environ.get("COFFERDAM_PROGRAM") or _installed_program() or shutil.which("cofferdam")
    if not program or sys.platform != "linux":
        raise ProgramError(
            "this machine has no cofferdam program, which needs Linux. "
            "To use a service on another machine, call cofferdam.connect(url, key=...)"
        )
    return program


@functools.cache
def _installed_program() -> str | None:
    site = Path(__file__).parent.parent
    recorded = [
        Path(str(file.locate()))
        for package in metadata.distributions(name="cofferdam-sandbox", path=[str(site)])
        for file in package.files or []
        if file.name == "cofferdam"
    ]
    # `pip install --target` moves the program after it has recorded the path.
    return next((str(path) for path in [*recorded, site / "bin" / "cofferdam"] if path.is_file()), None)
