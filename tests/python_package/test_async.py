import asyncio

import pytest
import trio
from python_package.through_service import tenant
from testing.support import containers_of

import cofferdam


@pytest.fixture
async def runner():
    async with cofferdam.AsyncRunner(isolation="clean", jobs=4) as opened:
        yield opened
    assert containers_of(opened.pid) == []


@pytest.mark.parametrize("name", ["Runner", "Sandbox", "Command", "Process", "Workspaces"])
def test_both_kinds_have_the_same_calls(name):
    blocking, awaited = (
        {member for member in dir(getattr(cofferdam, kind)) if not member.startswith("_")}
        for kind in (name, "Async" + name)
    )
    assert blocking == awaited


async def test_calls_run_side_by_side(runner):
    results = await asyncio.gather(*(runner.python(f"print({n})", tenant=tenant(n)) for n in range(200)))
    assert [int(result.stdout) for result in results] == list(range(200))

    async with runner.sandbox() as box, await runner.start("cat") as command:
        await box.write_file("a", b"1")
        await command.write(await box.read_file("a"))
        await command.close_input()
        assert [chunk.data async for chunk in command] == [b"1"]
        assert (await (await box.spawn("exit 3")).wait()).exit_code == 3
        assert [process.info.exit_code for process in await box.processes()] == [3]


async def test_cancelling_a_task_kills_its_command(runner):
    async with runner.sandbox(timeout=1000) as box:

        async def stream():
            async with box.start("sleep 1000") as command:
                await command.read()

        for work in (box.run("sleep 1000"), stream()):
            task = asyncio.create_task(work)
            while not (await box.run("pgrep -x sleep")).succeeded:
                pass
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            while (await box.run("pgrep -x sleep")).succeeded:
                pass


async def test_a_cancelled_read_loses_nothing(runner):
    async with runner.start("cat") as command:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(command.read(), 0.05)
        with pytest.raises(TimeoutError):
            await command.read(timeout=0.05)
        await command.write("kept")
        assert (await command.read()).data == b"kept"


@pytest.mark.parametrize("answered", [False, True])
async def test_a_cancelled_opening_leaves_no_sandbox(runner, answered):
    task = asyncio.create_task(runner.sandbox())
    await asyncio.sleep(0)
    if answered:
        # This blocks the loop, so the task cannot see its answer.
        next(iter(runner._connection._waiting.values())).wait()
    task.cancel()
    await asyncio.wait([task])
    while (await runner.stats())["running"]:
        await asyncio.sleep(0.05)
    assert task.cancelled()


def test_trio():
    async def main():
        async with cofferdam.AsyncRunner() as runner, runner.sandbox(timeout=1000) as box:
            with trio.move_on_after(0.5):
                await box.run("sleep 1000")
            while (await box.run("pgrep -x sleep")).succeeded:
                pass
            return await box.run("echo hi")

    assert trio.run(main).stdout == "hi\n"


async def test_a_read_that_is_cancelled_as_it_times_out_spoils_no_later_one(runner):
    async with runner.start("cat") as command:
        for turns in list(range(6)) * 25:
            waiting = asyncio.ensure_future(command.read(timeout=0.003))
            await asyncio.sleep(0.003)
            for _ in range(turns):
                await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
            assert waiting.cancelled() or isinstance(waiting.exception(), TimeoutError)
            await command.write(b"next")
            assert (await command.read()).data == b"next"
