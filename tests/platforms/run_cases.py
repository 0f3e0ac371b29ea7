"""Sends acceptance cases to one `cofferdam batch` process, and prints those that fail.

usage: run_cases.py FILE COMMAND...

Each line of FILE is a case with a "name" and "steps". A step is a request with one more member, "expect", which maps
fields of the result to a value or to an object of comparisons. A request's "$WORKSPACE" is the case's own folder, and
{"$repeat": [PREFIX, TEXT, COUNT, SUFFIX]} is a long string. Because the cases run under emulation, an upper bound on a
time is ignored, and so is the timeout of a step that should succeed.
"""

import json
import operator
import os
import subprocess
import sys
import tempfile

COMPARISONS = {
    "has": operator.contains,
    "lacks": lambda text, part: part not in text,
    "ends": str.endswith,
    "min": operator.ge,
    "max": operator.le,
}


def request_for(step, workspace):
    request = {field: value for field, value in step.items() if field != "expect"}
    if step["expect"].get("exit_code") == 0:
        request.pop("timeout_ms", None)
    for field, value in request.items():
        match value:
            case "$WORKSPACE":
                request[field] = workspace
            case {"$repeat": [prefix, text, count, suffix]}:
                request[field] = f"{prefix}{text * count}{suffix}"
    return request


def unmet(expectations, result):
    """Yields the fields that are not as expected."""
    for field, expected in expectations.items():
        actual = result.get(field)
        if not isinstance(expected, dict):
            met = actual == expected
        else:
            met = actual is not None and all(
                COMPARISONS[name](actual, bound)
                for name, bound in expected.items()
                if not (name == "max" and field.endswith("_ms"))
            )
        if not met:
            yield f"{field} is {actual!r:.300} and should be {expected!r:.300}"


def ask(batch, request):
    print(json.dumps(request), file=batch.stdin, flush=True)
    return json.loads(batch.stdout.readline())


def faults_of(case, batch, workspace):
    if os.getuid() == 0:
        os.chown(workspace, 1000, 1000)
    faults = []
    for number, step in enumerate(case["steps"], 1):
        result = ask(batch, request_for(step, workspace))
        if wrong := "; ".join(unmet(step["expect"], result)):
            faults.append(f"{case['name']}, step {number}: {wrong} ({result['error'] or result['stderr']!r:.500})")
    for sandbox in {step["sandbox"] for step in case["steps"] if "sandbox" in step}:
        ask(batch, {"sandbox": sandbox, "close": True})
    return faults


def main(path, *command):
    with open(path, encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines if line.strip()]
    passed = 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, "--trust-requests", "--timeout", "5m"], **pipes) as batch:
        for case in cases:
            # The name has what a mount option must quote.
            with tempfile.TemporaryDirectory(prefix='case, "quoted": ü ') as workspace:
                faults = faults_of(case, batch, workspace)
            passed += not faults
            for fault in faults:
                print(fault, flush=True)
    print(f"{passed} of {len(cases)} cases passed")
    return 0 if passed == len(cases) > 0 and batch.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
