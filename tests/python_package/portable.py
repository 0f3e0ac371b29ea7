"""Uses the service at the URL in the argument, with no program and without what macOS or Windows lacks.

scripts/test-wheel runs this with the wheel in pure Python.
"""

import asyncio
import os
import select
import signal
import sys
import tempfile
import urllib.request
from pathlib import Path

for module, names in [
    (os, "register_at_fork fork set_blocking O_NOFOLLOW O_NONBLOCK O_NOCTTY O_PATH O_TMPFILE O_DIRECTORY getuid"),
    (select, "poll PIPE_BUF"),
    (signal, "SIGPIPE SIGXFSZ SIGKILL"),
]:
    for name in names.split():
        delattr(module, name)
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))

import cofferdam  # noqa: E402

assert "websockets" not in sys.modules
try:
    cofferdam.Runner()
except cofferdam.ProgramError as error:
    assert "cofferdam.connect" in str(error), error
else:
    sys.exit("a runner has started without a program")

with cofferdam.connect(sys.argv[1]) as runner, runner.sandbox() as box, tempfile.TemporaryDirectory() as folder:
    Path(folder, "page").write_text("text")
    box.copy_in(folder)
    box.copy_out("page", Path(folder, "back"))
    assert Path(folder, "back", "page").read_text() == "text"
    box.spawn("python3 -u -m http.server 8000").read()
    with box.forward(8000) as forward:
        assert urllib.request.urlopen(f"http://127.0.0.1:{forward.port}/page").read() == b"text"


async def main():
    async with cofferdam.connect_async(sys.argv[1]) as runner:
        print((await runner.python("print(6*7)")).stdout, end="")


asyncio.run(main())
