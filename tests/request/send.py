"""Sends requests through `serve` or the Python package, and prints each result as JSON.

usage: send.py serve|python runner|sandbox OPTION... <LINES
The first line is a template, for the runner or for a sandbox. Each further one is the settings of a request: the
fields of a JSON object for `serve`, and keyword arguments for Python.
"""

import json
import os
import subprocess
import sys

import cofferdam


def through_serve(in_sandbox, options, template, requests):
    command = [os.environ["COFFERDAM_PROGRAM"], "serve", "--trust-requests", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def call(method, params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            answer = json.loads(server.stdout.readline())
            return answer["result"] if "result" in answer else {"error": answer["error"]["message"]}

        fields = json.loads("{" + template + "}")
        opened = call("sandbox.open", fields) if in_sandbox else call("initialize", {"defaults": fields})
        assert "error" not in opened, opened
        for line in requests:
            own = json.loads("{" + line + "}")
            stdin = {} if "stdin_base64" in own else {"stdin": ""}
            yield call("run", {"script": "true", "sandbox": opened.get("sandbox"), **stdin, **own})


def through_python(in_sandbox, options, template, requests):
    settings = {key: value for part in template.split(";") for key, value in eval(f"dict({part})").items()}
    with cofferdam.Runner(arguments=options, **({} if in_sandbox else settings)) as runner:
        target = runner.sandbox(**settings) if in_sandbox else runner
        for line in requests:
            try:
                result = target.run("true", **{"stdin": "", **eval(f"dict({line})")})
                yield {"approval_id": result.approval_id, "run_id": result.run_id, "stderr": result.stderr}
            except cofferdam.InvalidRequestError as error:
                yield {"error": str(error)}


interface, place, *arguments = sys.argv[1:]
first, *others = sys.stdin.read().splitlines()
for sent in {"serve": through_serve, "python": through_python}[interface](place == "sandbox", arguments, first, others):
    print(json.dumps(sent))
