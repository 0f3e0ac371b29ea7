"""Interrupts, and the death of either side."""

import contextlib
import functools
import gc
import importlib.metadata
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_package.through_service import local_only, runner_source
from testing.support import containers_of, is_sleeping, until

import cofferdam


@contextlib.contextmanager
def client(code):
    """Runs `code` in another interpreter that has a `runner`, a `box`, `new_runner` and the `program`'s id.

    Gives the process, and a function that counts the containers in use.
    """
    with runner_source() as (new_runner, program, count_containers):
        prologue = f"""
import os, signal, sys, threading, time, cofferdam
signal.signal(signal.SIGINT, signal.default_int_handler)
new_runner = lambda: {new_runner}
runner = new_runner()
box = runner.sandbox(timeout=1000)
print(program := {program})
"""
        command = [sys.executable, "-u", "-c", prologue + textwrap.dedent(code)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **pipes, start_new_session=True) as process:
            try:
                yield process, functools.partial(count_containers, int(process.stdout.readline()))
            except BaseException:
                process.kill()
                raise


def test_ctrl_c_kills_the_command_and_the_runner_goes_on():
    code = """
        def announce():
            while not box.run("pgrep -x sleep").succeeded: pass
            print("sleeping")
        threading.Thread(target=announce).start()
        try:
            box.run("sleep 1000")
        except KeyboardInterrupt:
            while box.run("pgrep -x sleep").succeeded: pass
            print(box.run("echo alive").stdout, end="")
    """
    with client(code) as (process, in_use):
        assert process.stdout.readline() == b"sleeping\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read() == b"alive\n"
        # The client never closed its runner.
        assert (process.wait(), in_use()) == (0, 0)


def test_an_interrupt_does_not_cut_a_long_request():
    code = """
        os.kill(program, signal.SIGSTOP)
        threading.Timer(2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            box.run("sleep 1000", stdin="x" * 2**20)
        except KeyboardInterrupt:
            os.kill(program, signal.SIGCONT)
            while not runner.stats()["outcomes"].get("cancelled"): pass
            print("cancelled")
    """
    with client(code) as (process, _):
        assert process.stdout.read() == b"cancelled\n"


def test_containers_go_when_the_client_is_killed_though_its_fork_lives():
    code = """
        if os.fork() == 0:
            try:
                box.run("true")
            except cofferdam.ProgramError as error:
                print(error)
            runner.close()
            sys.stdin.read()
            os._exit(0)
        runner.run("sleep 1000", timeout=1000)
    """
    with client(code) as (process, in_use):
        assert b"after a fork" in process.stdout.readline()
        until(lambda: in_use() >= 2)
        process.kill()
        until(lambda: in_use() == 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=local_only("a service drains"))])
def test_every_waiting_call_raises_when_the_program_dies(number):
    with ThreadPoolExecutor(8) as pool, cofferdam.Runner(timeout=1000) as runner, runner.sandbox() as box:
        calls = [pool.submit(box.run, "sleep 1000") for _ in range(4)]
        calls.append(pool.submit(box.run, "sleep 1000", stdin="x" * 2**24))
        until(lambda: box.run("pgrep -cx sleep").stdout == "5\n")
        os.kill(runner.pid, number)
        assert all(isinstance(call.exception(), cofferdam.CofferdamError) for call in calls)
        until(lambda: runner.closed)
        with pytest.raises(ConnectionError, match="has ended"):
            runner.run("true")
    until(lambda: containers_of(runner.pid) == [])


def test_closing_cancels_at_once_or_after_a_grace():
    with ThreadPoolExecutor(2) as pool:
        runner = cofferdam.Runner(timeout=1000)
        box = runner.sandbox()
        call = pool.submit(box.run, "echo so far; sleep 1000")
        until(lambda: is_sleeping(box))
        runner.close()
        assert call.exception().result.stdout == "so far\n"
        assert containers_of(runner.pid) == []
        with pytest.raises(cofferdam.ProgramError, match="closed"):
            box.run("true")

        runner = cofferdam.Runner()
        call = pool.submit(runner.run, "sleep 2; echo done")
        until(lambda: runner.stats()["running"] == 1)
        runner.close(grace=100)
        assert call.result().stdout == "done\n"


def test_a_dropped_runner_ends_but_not_before_its_sandbox():
    runner = cofferdam.Runner()
    program, box = runner.pid, runner.sandbox()
    del runner
    assert box.run("true").succeeded
    del box
    until(lambda: not os.path.exists(f"/proc/{program}"))
    assert containers_of(program) == []


def test_a_signal_handler_may_close_the_runner():
    code = """
        for _ in range(30):
            other = new_runner()
            signal.signal(signal.SIGALRM, lambda *_: other.close())
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            try:
                while True: other.stats()
            except cofferdam.ProgramError:
                pass
        print("closed")
    """
    with client(code) as (process, _):
        assert process.stdout.read() == b"closed\n"


def test_a_finalizer_may_close_on_the_thread_that_reads_answers():
    code = """
        import gc
        class Owner:
            def __del__(self):
                self.box.close()
                print(threading.current_thread().name)
        gc.disable()
        owner = Owner()
        owner.box, owner.cycle = runner.sandbox(), owner
        del owner
        call = next(cofferdam._calls.run(box, "true"))
        call.request.when_set(gc.collect)
        call.send()
        while runner.stats()["running"] != 1: pass
    """
    with client(code) as (process, _):
        assert process.stdout.read() == b"cofferdam_read_responses\n"


def test_an_interrupt_at_any_moment_leaves_no_command():
    code = """
        def interrupt(*_): raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        for microseconds in range(1, 400, 5):
            try:
                signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
                box.run(["sleep", "1000"])
            except KeyboardInterrupt:
                while box.run("pgrep -x sleep").succeeded: pass
        print("none left")
    """
    with client(code) as (process, _):
        assert process.stdout.read() == b"none left\n"


@local_only("only a local runner starts a program")
def test_a_program_that_ends_at_once_leaves_no_descriptor():
    def fail_to_start():
        with pytest.raises(cofferdam.ProgramError, match="--jobs"):
            cofferdam.Runner(jobs=0)

    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    before = descriptors()
    for _ in range(200):
        fail_to_start()
    until(lambda: descriptors() <= before)


def test_a_child_that_is_forked_while_runners_start_does_not_hold_them_open():
    # Each child lives until the last runner has closed, so one that held a runner open would make this hang.
    code = """
        release, hold = os.pipe()
        def open_and_close():
            for _ in range(30):
                new_runner().close()
        threads = [threading.Thread(target=open_and_close) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(60):
            if os.fork() == 0:
                os.close(hold)
                os.read(release, 1)
                os._exit(0)
            time.sleep(0.005)
        for thread in threads:
            thread.join()
        print("closed")
    """
    with client(code) as (process, _):
        assert process.stdout.readline() == b"closed\n"


def test_the_distribution_has_a_name_of_its_own():
    assert importlib.metadata.distribution("cofferdam-sandbox").name == "cofferdam-sandbox"
