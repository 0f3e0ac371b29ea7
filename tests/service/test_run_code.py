"""SandboxFusion's /run_code, through its own package and as verl calls it."""

import asyncio
import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandbox_fusion
from testing.service import Service
from testing.support import until

SUMS = {
    "python": "import sys\nprint(sum(map(int, sys.stdin.read().split())))",
    "bash": "read a b; echo $((a + b))",
    "nodejs": "const [a, b] = require('fs').readFileSync(0, 'utf8').split(' '); console.log(+a + +b + '')",
    "c": '#include <stdio.h>\nint main() { int a, b; scanf("%d %d", &a, &b); printf("%d\\n", a + b); }',
    "cpp": "#include <iostream>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b << '\\n'; }",
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    awk = {"file": "main.awk", "run": {"argv": ["awk", "-f", "main.awk"]}, "check": {"argv": ["awk", ""]}}
    slow = {
        "file": "main.sh",
        "compile": {"script": "sleep 3"},
        "run": {"argv": ["bash", "main.sh"]},
        "check": {"script": ""},
    }
    (folder / "languages.json").write_text(json.dumps({"awk": awk, "slow": slow}))
    options = ["--languages", folder / "languages.json", "--store", folder / "store.db"]
    with Service(folder, "--image", "cofferdam-judge", *options) as started:
        yield started


def run_code(service, language, code, key=..., **fields):
    """Sends every field that verl does."""
    usual = {"compile_timeout": 60, "run_timeout": 60, "stdin": None, "memory_limit_MB": 1024}
    body = usual | {"language": language, "code": code, "files": {}, "fetch_files": []} | fields
    return service.http("POST", f"/k/{service.key if key is ... else key}/run_code", body, key=None)


@pytest.mark.parametrize("language", SUMS)
def test_each_language_reads_its_input(service, language):
    answer = run_code(service, language, SUMS[language], stdin="40 2").json
    assert (answer["status"], answer["run_result"]["stdout"]) == ("Success", "42\n")
    assert (answer["compile_result"] is not None) == (language in ("c", "cpp"))


def test_pytest_and_a_language_from_a_file(service):
    answers = [run_code(service, "pytest", f"def test_it(): assert {value}").json for value in (True, False)]
    assert [answer["status"] for answer in answers] == ["Success", "Failed"]
    assert "1 failed" in answers[1]["run_result"]["stdout"]
    assert run_code(service, "awk", "{ print $2 }", stdin="a b").json["run_result"]["stdout"] == "b\n"


def test_the_package_works_unchanged(service):
    sandbox_fusion.set_endpoint(f"{service.url}/k/{service.key}/")
    code = "print(__name__, len(open(__file__).read()) > 0)\nopen('out', 'wb').write(open('in/data', 'rb').read() * 2)"
    files = {"in/data": base64.b64encode(b"\xff\x00").decode(), "none": None}
    asked = sandbox_fusion.RunCodeRequest(
        language="python", code=code, files=files, fetch_files=["out", "missing"], run_timeout=60
    )
    for answer in (sandbox_fusion.run_code(asked), asyncio.run(sandbox_fusion.run_code_async(asked))):
        assert (answer.status, answer.run_result.stdout) == (sandbox_fusion.RunStatus.Success, "__main__ True\n")
        assert answer.files == {"out": base64.b64encode(b"\xff\x00\xff\x00").decode()}
    assert run_code(service, "bash", "ls out").json["status"] == "Failed"


@pytest.mark.parametrize(
    ("language", "code", "fields", "step", "status", "return_code", "message"),
    [
        ("python", "raise SystemExit(127)", {}, "run", "Finished", 127, ""),
        ("python", "while True: pass", {"run_timeout": 0.5}, "run", "TimeLimitExceeded", None, ""),
        ("python", "b'x' * 2**28", {"memory_limit_MB": 64}, "run", "Finished", -9, "memory"),
        ("bash", "yes", {}, "run", "Finished", -9, "output"),
        ("c", "int main() { return *(int*)0; }", {}, "run", "Finished", -11, ""),
        ("c", "int main( {", {}, "compile", "Finished", 1, ""),
        ("cpp", "#include <regex>\nint main() {}", {"compile_timeout": 0.01}, "compile", "TimeLimitExceeded", None, ""),
    ],
)
def test_a_failure_is_told_as_sandboxfusion_tells_it(
    service, language, code, fields, step, status, return_code, message
):
    answer = run_code(service, language, code, **fields).json
    last = answer[step + "_result"]
    assert (answer["status"], last["status"], last["return_code"]) == ("Failed", status, return_code)
    assert (answer["run_result"] is None, message in answer["message"]) == (step == "compile", True)


def test_long_output_and_a_deep_stack_are_no_failure(service):
    assert run_code(service, "python", "print('x' * 3_000_000)").json["run_result"]["stdout"] == "x" * 3_000_000 + "\n"
    deep = "int f(int n) { volatile char a[100]; a[0] = 0; return n ? f(n - 1) + a[0] : 0; } int main() { f(1000000); }"
    assert run_code(service, "c", deep).json["status"] == "Success"


def test_output_with_a_part_missing_is_no_success(service):
    key = service.add_key("brief", "--output-limit", "1k")
    for _ in range(20):
        answer = run_code(service, "bash", "printf %2000s", key).json
        assert (answer["status"], "output" in answer["message"]) == ("Failed", True)


def test_a_program_may_raise_its_stack_limit(service):
    code = "import resource as r; print(r.getrlimit(r.RLIMIT_STACK)[0] >> 20); r.setrlimit(r.RLIMIT_STACK, (-1, -1))"
    answer = run_code(service, "python", code).json
    assert (answer["status"], answer["run_result"]["stdout"]) == ("Success", "1024\n")


def test_the_status_goes_by_the_exit_code_and_the_message_tells_the_rest(service):
    answer = run_code(service, "bash", "mkdir folder", fetch_files=["folder", "missing"]).json
    assert (answer["status"], "folder" in answer["message"], "missing" in answer["message"]) == ("Success", True, False)
    assert run_code(service, "python", "b'x' * (700 << 20)", memory_limit_MB=-1).json["status"] == "Success"


def test_memory_beyond_the_keys_bound_is_an_error_only_if_it_is_needed(service):
    key = service.add_key("small", "--memory", "64m")
    assert run_code(service, "python", "b'x' * 2**20", key).json["status"] == "Success"
    answer = run_code(service, "python", "b'x' * 2**28", key).json
    assert (answer["status"], "64 MiB" in answer["message"]) == ("SandboxError", True)


def test_a_tenants_same_source_is_compiled_once(service):
    first, second = service.add_key("first"), service.add_key("second")

    def run(number, key=first, factor=2):
        code = '#include <stdio.h>\n#include "f.h"\nint main() { int n; scanf("%d", &n); printf("%d", F * n); }'
        files = {"f.h": base64.b64encode(b"#define F %d" % factor).decode()}
        return int(run_code(service, "c", code, key, stdin=str(number), files=files).json["run_result"]["stdout"])

    def runs_of(key):
        return service.gauge('runs_total{status="exited"}', key)

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(run, range(20))) == list(range(0, 40, 2))
    assert runs_of(first) == 21
    assert (run(1, second), runs_of(second), run(1, factor=3)) == (2, 2, 3)


def test_programs_that_have_waited_for_a_compiler_do_not_all_start_at_once(service):
    cores = len(os.sched_getaffinity(0))
    busy = "date +%s%N; for ((i = 0; i < 100000; ++i)); do :; done; date +%s%N"
    with ThreadPoolExecutor(8 * cores) as pool:
        answers = pool.map(lambda _: run_code(service, "slow", busy).json["run_result"]["stdout"], range(8 * cores))
        spans = [list(map(int, answer.split())) for answer in answers]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 3 * cores


def test_a_burst_queues_and_each_gets_its_own_answer(service):
    with ThreadPoolExecutor(200) as pool:
        answers = pool.map(lambda n: run_code(service, "python", SUMS["python"], stdin=f"{n} 1").json, range(400))
        assert [answer["run_result"]["stdout"] for answer in answers] == [f"{n + 1}\n" for n in range(400)]


def test_what_a_later_attempt_could_avoid_gets_a_504(tmp_path):
    with Service(tmp_path, "--jobs", "1", "--max-queued", "1") as service, ThreadPoolExecutor() as pool:
        with service.session() as session:
            session.call("sandbox.open")
            late = pool.submit(run_code, service, "bash", "", compile_timeout=0.1, run_timeout=0.1)
            until(lambda: late.done() or service.gauge("runs_queued") == 1)
            assert (run_code(service, "bash", "", compile_timeout=1, run_timeout=1).status, late.result().status) == (
                504,
                504,
            )
        assert run_code(service, "bash", "").json["status"] == "Success"


def test_the_cores_of_another_machine_can_be_given(tmp_path):
    with Service(tmp_path, "--cores", "1000", "--jobs", "1") as service, ThreadPoolExecutor(12) as pool:
        with service.session() as session:
            session.call("sandbox.open")
            answers = [pool.submit(run_code, service, "bash", "") for _ in range(12)]
            until(lambda: service.gauge("runs_queued") == 12)
        assert {answer.result().json["status"] for answer in answers} == {"Success"}


def test_a_missing_language_is_named(tmp_path):
    with Service(tmp_path) as service:
        for language in ("cpp", "pytest"):
            answer = run_code(service, language, "").json
            assert (answer["status"], f"lacks the language '{language}'" in answer["message"]) == ("SandboxError", True)
        unknown = run_code(service, "cobol", "")
        assert (unknown.status, "it has bash, c, cpp" in unknown.json["error"]) == (422, True)
