import subprocess
import time
from pathlib import Path

SOURCE_FOLDER = Path(__file__).parents[2]


def docker(*arguments):
    return subprocess.run(["docker", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def containers_of(pid):
    """Returns the names of the containers that the `cofferdam` program with this process id owns."""
    listed = docker("ps", "--all", "--filter=label=cofferdam.owner", '--format={{.Names}} {{.Label "cofferdam.owner"}}')
    return [line.split()[0] for line in listed.splitlines() if f":{pid}:" in line]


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
