"""What a sandbox has used, its CPU budget, and the report of its end. memory/tenants.cpp has their order and times."""

import json
import os
import signal
import subprocess

import pytest
from testing.serving import serving
from testing.support import MIB, containers_of, docker, until

import cofferdam

ENDLESS = "while :; do :; done"


def burn(seconds):
    return f"python3 -c 'import time\nwhile time.process_time() < {seconds}: pass'"


def kill_container(runner):
    (name,) = containers_of(runner.pid)
    if os.environ.get("COFFERDAM_TEST_ENGINE") != "oci":
        docker("kill", name)
        return
    pid = runner.pid
    while subprocess.getoutput(f"cat /proc/{pid}/comm") != "guest":
        pid = int(subprocess.check_output(["pgrep", "--newest", "--parent", str(pid)]))
    os.kill(pid, signal.SIGKILL)


def test_cpu_time_includes_background_jobs_and_stays_after_the_end(runner):
    with runner.sandbox() as box:
        assert box.usage().cpu < 0.05
        box.run(f"(setsid {burn(0.4)}; touch /tmp/done) &>/dev/null &")
        box.run(burn(0.2) + "; until [ -e /tmp/done ]; do sleep .1; done")
        during = box.usage()
        assert 0.6 <= during.cpu < 1.5
    end = box.wait()
    assert (end.cause, end.usage) == ("closed", box.usage())
    assert during.cpu <= end.usage.cpu < during.cpu + 0.1
    assert end.duration >= 0.4


def test_memory_includes_processes_and_in_memory_folders(runner):
    with runner.sandbox() as box:
        box.python("data = b'x' * (80 << 20)", interpreter="main")
        box.run("head -c 20M /dev/zero | tee /tmp/file >in-an-empty-workspace")
        assert 120 * MIB < box.usage().memory_bytes < 150 * MIB
        box.python("del data", interpreter="main")
        usage = box.usage()
        assert (usage.memory_bytes < 70 * MIB, usage.peak_memory_bytes > 120 * MIB, usage.disk_bytes) == (True, True, 0)
    assert 40 * MIB < box.usage().memory_bytes < 70 * MIB


@pytest.mark.parametrize("place", ["a mounted workspace", "a copied workspace", "a writable root"])
def test_disk_is_what_has_been_added(runner, workspace, place):
    (workspace / "old").write_bytes(bytes(8 * MIB))
    settings = {
        "a mounted workspace": {"workspace": workspace},
        "a copied workspace": {"workspace": workspace, "user": "nobody"},
        "a writable root": {"user": "root", "writable_root": True},
    }
    folder = "/opt" if place == "a writable root" else "."
    with runner.sandbox(**settings[place]) as box:
        assert box.usage().disk_bytes == 0
        box.run(f"head -c 20M /dev/zero >{folder}/a; head -c 10M /dev/zero >{folder}/b")
        assert 30 * MIB <= box.usage().disk_bytes < 31 * MIB
        box.remove(f"{folder}/a")
        assert 10 * MIB <= box.usage().disk_bytes < 11 * MIB
        box.run(f"head -c 5M /dev/zero >{folder}/c")
    # A walk over a root may take too long for the end, which then has an estimate.
    assert (10 if place == "a writable root" else 15) * MIB <= box.usage().disk_bytes < 17 * MIB


@pytest.mark.parametrize("how", ["in the background", "in a command", "in a shell", "in a cell"])
def test_the_cpu_budget_closes_the_sandbox(runner, how):
    with runner.sandbox(cpu_budget=0.5, timeout=100) as box:
        if how == "in the background":
            box.run(f"({ENDLESS}) &>/dev/null &")
        else:
            with pytest.raises(cofferdam.CofferdamError, match="CPU budget of 500 ms") as cut_off:
                if how == "in a cell":
                    box.python("while True: pass", interpreter="main")
                else:
                    box.run(ENDLESS, shell="main" if how == "in a shell" else None)
            assert (cut_off.value.code, cut_off.value.result.cpu > 0.4) == ("sandbox_closed", True)
        end = box.wait(timeout=100)
        assert (end.cause, 0.5 <= end.usage.cpu < 1) == ("cpu_budget", True)
        assert box.usage() == end.usage
        with pytest.raises(cofferdam.CofferdamError, match="CPU budget"):
            box.run("true")


def test_the_peak_is_at_least_that_of_each_command(runner):
    with runner.sandbox() as box:
        peak = box.python("len(b'x' * (200 << 20))").peak_memory_bytes
        assert box.usage().peak_memory_bytes >= peak > 200 * MIB


def test_the_walks_that_a_command_makes_the_guest_do_are_counted(runner, workspace):
    for number in range(5000):
        (workspace / str(number)).touch()
    source = "import os\nf = os.open('a', os.O_CREAT | os.O_WRONLY)\n"
    source += "for _ in range(100): os.posix_fallocate(f, 0, 60 << 20); os.ftruncate(f, 0)"
    with runner.sandbox(workspace=workspace, disk="100m") as box:
        result = box.python(source)
        assert result.succeeded
        assert box.usage().cpu > result.cpu + 0.1


def test_a_budget_must_be_positive_and_a_client_that_is_not_trusted_cannot_raise_it(runner):
    with pytest.raises(ValueError, match="CPU budget"):
        runner.sandbox(cpu_budget=0)
    with serving("--sandbox-cpu", "10s") as server:
        assert "cpu_budget_ms" in server.error("sandbox.open", cpu_budget_ms=11_000)["message"]
        assert len(server.call("sandbox.open", cpu_budget_ms=9_000)["id"]) == 32


@pytest.mark.parametrize("cause", ["closed", "lost"])
def test_a_command_that_is_cut_off_reports_its_cpu_time(tmp_path, cause):
    log = tmp_path / "audit.jsonl"
    with cofferdam.Runner(audit_log=log, timeout=100) as runner, runner.sandbox(tenant="acme") as box:
        with box.start(f"{burn(0.4)}; sleep 1; echo burnt; sleep 600") as command:
            command.read()
            box.close() if cause == "closed" else kill_container(runner)
            with pytest.raises(cofferdam.CofferdamError) as cut_off:
                command.wait()
        assert (cut_off.value.code, cut_off.value.result.cpu > 0.3) == ("sandbox_" + cause, True)
        end = box.wait()
        assert (end.cause, end.usage.cpu > 0.3) == (cause, True)
    records = [record for record in map(json.loads, log.read_text().splitlines()) if record["run"] == box.id]
    assert [(record["event"], record["tenant"]) for record in records] == [
        ("decision", "acme"),
        ("sandbox_opened", "acme"),
        ("sandbox_closed", "acme"),
    ]
    assert (records[-1]["cause"], records[-1]["cpu_ms"]) == (cause, pytest.approx(end.usage.cpu * 1000))


def test_the_lifetime_cuts_a_command_off_with_its_cpu_time(runner):
    with runner.sandbox(lifetime=2) as box:
        with pytest.raises(cofferdam.CofferdamError, match="lifetime") as cut_off:
            box.run(ENDLESS)
        end = box.wait()
    assert end.cause == "lifetime"
    assert 0.8 * end.usage.cpu < cut_off.value.result.cpu <= end.usage.cpu + 0.02
    assert cut_off.value.result.peak_memory_bytes > 0


def test_the_loss_of_an_idle_sandbox_ends_a_wait_with_its_background_usage():
    with cofferdam.Runner() as runner, runner.sandbox() as box:
        box.run(f"{burn(0.3)} &>/dev/null &")
        until(lambda: box.usage().cpu >= 0.3)
        with pytest.raises(TimeoutError):
            box.wait(timeout=0.05)
        kill_container(runner)
        end = box.wait(timeout=100)
        assert (end.cause, end.usage.cpu >= 0.3) == ("lost", True)


def test_pages_that_forks_share_count_once_beside_other_processes(runner):
    source = (
        "import multiprocessing as m, time\ndata = b'x' * (60 << 20)\nwith m.Pool(8) as p: p.map(time.sleep, [0.7] * 8)"
    )
    apart = "for n in 1 2 3; do python3 -c 'import time; x = b\"x\" * (40 << 20); time.sleep(2)' & done; wait"
    with runner.sandbox() as box:
        box.python("data = b'x' * (200 << 20)", interpreter="main")
        assert 60 * MIB < box.run(["python3", "-c", source]).peak_memory_bytes < 110 * MIB
        assert 110 * MIB < box.run(apart).peak_memory_bytes < 160 * MIB
