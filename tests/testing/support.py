import json
import os
import re
import subprocess
import time
from pathlib import Path

SOURCE_FOLDER = Path(__file__).parents[2]
DATA_FOLDER = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") if os.getuid() else Path("/var/lib")
DEFAULT_STORE = Path(os.environ.get("COFFERDAM_IMAGE_STORE") or DATA_FOLDER / "cofferdam/oci")
MIB = 1 << 20
AS_ROOT = ["sudo"] if os.getuid() else []


def docker(*arguments):
    return subprocess.run(["docker", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def program(*arguments, **options):
    """Runs the `cofferdam` program to its end."""
    command = [os.environ["COFFERDAM_PROGRAM"], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def batch(lines, *options):
    """Returns the results of `cofferdam batch`, in the order of the lines."""
    text = "".join(json.dumps({"id": number, **line}) + "\n" for number, line in enumerate(lines))
    results = map(json.loads, program("batch", *options, input=text).stdout.splitlines())
    return sorted(results, key=lambda result: result["id"])


def docker_wrapper(folder, cases):
    """Returns a `docker` program that first runs `cases`, which match its arguments with a space around each."""
    path = folder / "docker"
    path.write_text(f'#!/bin/bash\ncase " $* " in\n{cases}\nesac\nexec docker "$@"\n')
    path.chmod(0o755)
    return path


def warning_codes(result):
    return [warning.code for warning in result.warnings]


def containers_of(pid):
    """Returns the names of the containers that the `cofferdam` program with this process id owns."""
    listed = docker("ps", "--all", "--filter=label=cofferdam.owner", '--format={{.Names}} {{.Label "cofferdam.owner"}}')
    in_store = subprocess.run(
        ["grep", "-ls", f":{pid}:", os.devnull, *DEFAULT_STORE.glob("work/*/config.json")],
        stdout=subprocess.PIPE,
        text=True,
    )
    on_oci = [Path(path).parent.name for path in in_store.stdout.splitlines()]
    return on_oci + [line.split()[0] for line in listed.splitlines() if f":{pid}:" in line]


def until(condition):
    """Returns the first true answer of `condition`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 90
    while not (answer := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return answer


def is_sleeping(box):
    """Returns whether `sleep` runs in the sandbox."""
    return box.run(["pgrep", "-x", "sleep"]).succeeded


def peak_memory_of(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
