"""Large input and results between the package and the program."""

import asyncio
import copy
import dataclasses
import errno
import hashlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_package.through_service import runner_source
from testing.support import SOURCE_FOLDER, peak_memory_of, warning_codes

import cofferdam
from cofferdam._transfers import CHUNK_SIZE, EVERY_LANE, Outbox, Outgoing

MIB = 1 << 20


@pytest.mark.parametrize("size", [0, 1, 4000, 16384, CHUNK_SIZE - 100, CHUNK_SIZE, 3 * CHUNK_SIZE + 1])
def test_bytes_arrive_unchanged(runner, size):
    data = os.urandom(size)
    files = {"empty": b"", "a/b": data, "text": "é#\n"}
    result = runner.run("cat; cat a/b >&2", stdin=bytearray(data), files=files, collect=list(files), output_limit="8m")
    assert (result.raw_stdout, result.raw_stderr) == (data, data)
    assert result.files == {"empty": b"", "a/b": data, "text": "é#\n".encode()}


def test_large_calls_of_many_threads_do_not_mix(runner):
    def round_trip(number):
        data = os.urandom(number % 5 * MIB + number)
        return runner.run("cat", stdin=data, output_limit="8m").raw_stdout == data

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(round_trip, range(20)))


def test_a_long_stream_arrives_whole_and_is_still_held_up(runner):
    with runner.start("seq 9000000; echo done >&2") as command:
        received = b""
        while len(received) < 8 * MIB:
            received += command.read().data
        with pytest.raises(TimeoutError):
            command.wait(timeout=1.5)
        received += b"".join(chunk.data for chunk in command if chunk.stream == "stdout")
    assert hashlib.md5(received).digest() == hashlib.md5(subprocess.check_output(["seq", "9000000"])).digest()


def test_a_timeout_names_unread_output_after_a_long_stream_too(runner):
    for timeout in (5, 20, 80):
        with runner.start("head -c 6000000 /dev/zero; head -c 6000000 /dev/zero >&2", timeout=timeout) as command:
            received = 0
            while received < 6_000_000 and (chunk := command.read()):
                received += len(chunk.data)
            if received >= 6_000_000:
                assert warning_codes(command.wait()) == ["output_unread"]
                return
    pytest.fail("the first stream did not arrive within any of the timeouts")


def test_output_in_many_small_writes_is_complete(runner):
    result = runner.run("for i in {1..30000}; do echo $i; echo $i >&2; done")
    assert result.stdout == result.stderr == "".join(f"{number}\n" for number in range(1, 30001))


def test_the_writes_to_one_command_stay_in_order():
    async def main():
        async with cofferdam.AsyncRunner(isolation="clean") as runner, runner.start("tail -c 4") as command:
            await asyncio.gather(command.write(b"a" * 8 * MIB), command.write("end"), command.close_input())
            return (await command.wait()).stdout

    assert asyncio.run(main()) == "aend"


def test_a_large_message_holds_up_only_its_own_lane():
    outbox = Outbox()
    for number, (lane, size) in enumerate([(1, 9 * MIB), (1, 1), (EVERY_LANE, 1), (2, 2 * MIB), (3, 1)]):
        outbox.add(Outgoing(b"{}", [bytes(size)], number, lane))
    order = []
    while outbox:
        order.append(int(bytes(outbox.next_chunk()[0])[1:].split()[0]))
    assert order == [4, *[3] * 3, *[0] * 10, 1, 2]


def test_a_result_with_undecoded_output_is_an_ordinary_dataclass(runner):
    for convert in (copy.copy, dataclasses.replace, lambda result: pickle.loads(pickle.dumps(result))):
        assert convert(runner.run(r"printf 'a\377'")).stdout == "a\ufffd"
    assert dataclasses.asdict(runner.run("echo a"))["stdout"] == "a\n"
    assert not hasattr(runner.run("true"), "other")


def test_data_costs_each_process_at_most_three_times_its_size():
    source = r"""import cofferdam, functools
from testing.support import peak_memory_of
with %s as runner:
    run, processes = functools.partial(runner.run, isolation="clean", output_limit="32m"), (%s, "self")
    run("true")
    before = list(map(peak_memory_of, processes))
    assert len(run(r"printf '\377' >f; truncate -s 32M f", collect=["f"]).files["f"]) == 32 << 20
    assert len(run("head -c 32M /dev/urandom").raw_stdout) == 32 << 20
    assert run("wc -c", stdin=b"\xff" * (32 << 20)).succeeded
    print(*(peak_memory_of(pid) - idle for pid, idle in zip(processes, before)))"""
    with runner_source() as (new_runner, program, _):
        source %= (new_runner, program)
        growth = subprocess.check_output([sys.executable, "-c", source], cwd=SOURCE_FOLDER / "tests")
    assert max(map(int, growth.split())) <= 3 * 32 * MIB


def test_input_past_a_limit_is_refused_before_it_is_sent():
    with cofferdam.Runner() as runner:
        box = runner.sandbox()
        for call, what in (
            (lambda: runner.run("true", stdin=bytes(257 * MIB)), "stdin"),
            (lambda: runner.run("true", files={"f": bytes(257 * MIB)}), "the file 'f'"),
            (lambda: box.write_file("f", bytes(257 * MIB)), "the data"),
            (lambda: runner.run("#" * 17 * MIB), "the script"),
            (lambda: runner.run("true", files=dict.fromkeys("abcde", bytes(250 * MIB))), "the request"),
        ):
            with pytest.raises(cofferdam.InvalidRequestError, match=f"{what} is .* bytes, over the limit of"):
                call()
        assert peak_memory_of(runner.pid) < 64 * MIB


def test_a_result_has_a_cap_on_all_its_files():
    with cofferdam.Runner(isolation="clean", max_read="2m", max_collect="3m") as runner:
        result = runner.run("truncate -s 1200K a b c; echo small >d", collect=list("abcd"))
    assert sorted(result.files) == ["a", "b", "d"]
    assert not result.succeeded
    assert [(warning.path, warning.errno) for warning in result.warnings] == [("c", errno.EFBIG)]
    assert "that a run may collect" in result.warnings[0].text


@pytest.mark.parametrize("in_sandbox", [False, True])
def test_many_small_files_go_in_and_come_back(runner, in_sandbox):
    files = {f"src/{number % 7}/.f{number}": os.urandom(number * 37) for number in range(600)}
    target = runner.sandbox() if in_sandbox else runner
    for given in (dict(list(files.items())[:40]), files):
        script = "stat -c %a src/1/.f1 src/2/.f2; mkdir -p folder"
        collect = [*given, "missing", "folder"]
        result = target.run(script, files=given, file_modes={"src/1/.f1": 0o700}, collect=collect)
        assert (result.stdout, result.files, result.file_modes["src/1/.f1"]) == ("700\n644\n", given, 0o700)
        assert [(each.path, each.errno) for each in result.warnings] == [
            ("missing", errno.ENOENT),
            ("folder", errno.EISDIR),
        ]
    with pytest.raises(NotADirectoryError, match="a/b"):
        target.run("true", files={"a": "", "a/b": ""})
