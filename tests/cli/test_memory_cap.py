"""Under a cap on the program's memory, a line or a result that does not fit fails alone."""

import json
import re
import resource
import subprocess
from pathlib import Path

import pytest

from cofferdam._program import find_program

MIB = 2**20


def for_batch(name, fields):
    return {"id": name, **fields}


def for_serve(name, fields):
    return {"jsonrpc": "2.0", "id": name, "method": "run", "params": fields}


@pytest.mark.parametrize(("command", "line_for"), [("batch", for_batch), ("serve", for_serve)])
@pytest.mark.parametrize(
    ("script", "input_size", "room"), [("wc -c", 200 * MIB, 100 * MIB), ("head -c 400M /dev/zero", 0, 150 * MIB)]
)
def test_the_other_lines_are_answered(command, line_for, script, input_size, room):
    def send(name, **fields):
        print(json.dumps(line_for(name, fields)), file=program.stdin, flush=True)

    def receive(count):
        answers = [json.loads(program.stdout.readline()) for _ in range(count)]
        return {answer["id"]: answer.get("result", answer) for answer in answers}

    # A Docker client could not start under the cap.
    options = ["--engine", "docker-api", "--isolation", "reuse", "--jobs", "2", "--output-limit", "400m"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([find_program(), command, *options], **pipes) as program:
        send(1, script="sleep .3")
        send(2, script="sleep .3")
        receive(2)
        size = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1]) * 1024
        resource.prlimit(program.pid, resource.RLIMIT_AS, (size + room, size + room))
        send("before", script="sleep 1")
        send("large", script=script, stdin="x" * input_size)
        send("after", script="true")
        answers = receive(3)
    assert answers["before"]["status"] == answers["after"]["status"] == "exited"
    assert "not enough memory" in str(answers["large"]["error"])
    assert program.returncode == 0
