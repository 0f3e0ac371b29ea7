"""Under `clean`, nothing that a run does changes the next one's verdict, CPU time or deadline."""

import pytest

import cofferdam

TEMPLATE = "$(pgrep -ox python3)"


def test_a_container_whose_kernel_memory_has_grown_is_not_used_again():
    with cofferdam.Runner(isolation="clean", memory="64m", jobs=1) as runner:
        quiet = {runner.run("hostname").stdout for _ in range(20)}
        assert len(quiet) <= 2
        greedy = runner.run("python3 -c 'import os; [os.path.exists(f\"/usr/{n}\") for n in range(99999)]'; hostname")
        assert runner.run("hostname").stdout != greedy.stdout


def test_a_run_near_its_memory_limit_fits_after_one_that_walks_the_image():
    with cofferdam.Runner(isolation="clean", memory="64m", jobs=1) as runner:
        for _ in range(12):
            runner.run("find /usr -size +1T", tenant="walker")
            assert runner.run("dd if=/dev/zero of=/dev/null bs=56M count=1", tenant="next").succeeded


def test_the_next_run_does_not_wait_for_a_slow_reset():
    with cofferdam.Runner(isolation="clean", engine="docker-api", memory="1g", timeout=100) as runner:
        littered = runner.run("cd /tmp; seq 600000 | xargs mkdir; hostname")
        assert runner.run("hostname").stdout != littered.stdout


@pytest.mark.parametrize(
    "interference", ["kill -HUP", "kill -INT", "kill -KILL", "kill -STOP", "renice -n 3 -p", "prlimit --nofile=50 -p"]
)
def test_the_next_run_is_warm_whatever_was_done_to_the_template(interference):
    with cofferdam.Runner(isolation="clean", jobs=1, preload=["decimal"]) as runner:
        for _ in range(3):
            runner.python(f"import os; os.system('{interference} {TEMPLATE}')", tenant="first")
            result = runner.python("import gc, os; print(gc.get_freeze_count() > 999, os.nice(0))", tenant="next")
            assert result.stdout == "True 0\n"


def test_runs_without_a_tenant_share_no_more_than_under_clean():
    with cofferdam.Runner(isolation="reuse", jobs=1) as runner:
        assert not runner.run("kill -0 1").succeeded
        for settings in ({}, {"user": "nobody"}):
            runner.run("touch /dev/shm/mark; ipcmk -M 4096", **settings)
            assert runner.run("ls /dev/shm; tail -n+2 /proc/sysvipc/shm", **settings).stdout == ""
        assert runner.run("hostname", user="nobody").stdout != runner.run("hostname", user="nobody").stdout
